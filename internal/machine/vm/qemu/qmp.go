package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// object is a JSON object, such as the arguments of a command.
type object = map[string]any

// monitor is a connection to QEMU's machine protocol, QMP. It is not safe for concurrent use, and
// cannot be used again after a call was cancelled.
type monitor struct {
	socket  *os.File
	replies *json.Decoder
	// returned is the answer to the last command.
	returned json.RawMessage
	// resumed is true once QEMU has sent a RESUME event.
	resumed bool
	// migration is the status in the last MIGRATION event.
	migration string
}

func newMonitor(socket *os.File) *monitor {
	return &monitor{socket: socket, replies: json.NewDecoder(socket)}
}

// query runs a command, and decodes what it returns into answer.
func (m *monitor) query(ctx context.Context, command string, args object, answer any) error {
	if err := m.call(ctx, command, args); err != nil {
		return err
	}
	return json.Unmarshal(m.returned, answer)
}

// call runs a command, and waits for its answer. If QEMU refuses the command, the error wraps a
// vm.RefusedError.
func (m *monitor) call(ctx context.Context, command string, args object) error {
	request := struct {
		Execute   string `json:"execute"`
		Arguments object `json:"arguments,omitempty"`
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
	// The descriptor travels with white space ahead of the command.
	err := jail.WithDescriptor(m.socket, func(fd int) error {
		return unix.Sendmsg(fd, []byte{' '}, unix.UnixRights(int(f.Fd())), nil, 0)
	})
	if err != nil {
		return fmt.Errorf("qmp getfd: %w", err)
	}
	return m.call(ctx, "getfd", object{"fdname": name})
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
		return true, vm.RefusedError(message.Error.Desc)
	}
	if message.Event == "MIGRATION" {
		m.migration = fmt.Sprint(message.Data.Status)
	}
	m.resumed = m.resumed || message.Event == "RESUME"
	m.returned = message.Return
	return message.Return != nil, nil
}

// migrate runs the command "migrate" or "migrate-incoming", and waits until the migration has
// ended.
func (m *monitor) migrate(ctx context.Context, command, uri string) error {
	m.migration = ""
	if err := m.call(ctx, command, object{"uri": uri}); err != nil {
		return err
	}
	return m.awaitMigration(ctx)
}

// awaitMigration reads events until QEMU reports that the migration has completed or failed.
func (m *monitor) awaitMigration(ctx context.Context) error {
	for m.migration != "completed" {
		if m.migration == "failed" {
			return errors.New("the migration failed")
		}
		if _, err := m.next(ctx); err != nil {
			return err
		}
	}
	return nil
}
