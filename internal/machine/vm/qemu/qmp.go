package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// monitor is a QMP connection, for one goroutine at a time. It is of no use
// after a cancelled call.
type monitor struct {
	socket    *os.File
	replies   *json.Decoder
	returned  json.RawMessage // by the last command
	resumed   bool            // there was a RESUME event
	migration string          // the status in the last MIGRATION event
}

func newMonitor(socket *os.File) *monitor {
	return &monitor{socket: socket, replies: json.NewDecoder(socket)}
}

// refusedError is an answer from a QEMU that is still alive.
type refusedError string

func (e refusedError) Error() string { return string(e) }

// ask is call for a command whose answer matters.
func (m *monitor) ask(ctx context.Context, command string, args map[string]any, answer any) error {
	if err := m.call(ctx, command, args); err != nil {
		return err
	}
	return json.Unmarshal(m.returned, answer)
}

// call runs a command.
func (m *monitor) call(ctx context.Context, command string, args map[string]any) error {
	request := struct {
		Execute   string         `json:"execute"`
		Arguments map[string]any `json:"arguments,omitempty"`
	}{command, args}
	err := json.NewEncoder(m.socket).Encode(request)
	for answered := false; err == nil && !answered; {
		answered, err = m.next(ctx)
	}
	if err != nil {
		return fmt.Errorf("qmp %s: %w", command, err)
	}
	return nil
}

// giveFile hands QEMU a descriptor, which a later command takes by name.
func (m *monitor) giveFile(ctx context.Context, name string, f *os.File) error {
	raw, err := m.socket.SyscallConn()
	if err != nil {
		return err
	}
	// The descriptor travels with white space ahead of the command.
	var sendErr error
	err = raw.Control(func(fd uintptr) { sendErr = unix.Sendmsg(int(fd), []byte{' '}, unix.UnixRights(int(f.Fd())), nil, 0) })
	if err = errors.Join(err, sendErr); err != nil {
		return fmt.Errorf("qmp getfd: %w", err)
	}
	return m.call(ctx, "getfd", map[string]any{"fdname": name})
}

// next reads one message, and reports whether it was a command's answer.
func (m *monitor) next(ctx context.Context) (answered bool, err error) {
	defer context.AfterFunc(ctx, func() { _ = m.socket.SetDeadline(time.Unix(0, 1)) })()
	var message struct {
		Return json.RawMessage
		Error  *struct{ Desc string }
		Event  string
		Data   struct{ Status any }
	}
	if err := m.replies.Decode(&message); err != nil {
		return false, err
	}
	if message.Error != nil {
		return true, refusedError(message.Error.Desc)
	}
	if message.Event == "MIGRATION" {
		m.migration = fmt.Sprint(message.Data.Status)
	}
	m.resumed = m.resumed || message.Event == "RESUME"
	m.returned = message.Return
	return message.Return != nil, nil
}

// migrate runs migrate or migrate-incoming to its end.
func (m *monitor) migrate(ctx context.Context, command, uri string) error {
	m.migration = ""
	if err := m.call(ctx, command, map[string]any{"uri": uri}); err != nil {
		return err
	}
	return m.awaitMigration(ctx)
}

func (m *monitor) awaitMigration(ctx context.Context) (err error) {
	for err == nil && m.migration != "completed" {
		if m.migration == "failed" {
			return errors.New("the migration failed")
		}
		_, err = m.next(ctx)
	}
	return err
}
