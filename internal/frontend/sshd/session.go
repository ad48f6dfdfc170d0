package sshd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

const (
	// exitFailed is the exit code that ssh itself uses for a failure.
	exitFailed = 255
	// inputBufferBytes is the most input that one write passes to a command.
	inputBufferBytes = 256 << 10
)

// session is a channel that runs one command, shell or SFTP server.
// Only the goroutine that handles its requests uses wantsAgent, req, started and exec.
//
// Writes to the client go unchecked, since one fails only if the client has left.
type session struct {
	target
	channel ssh.Channel
	reverse *reverseForwards
	// wantsAgent says that the client has offered its agent to this session.
	wantsAgent bool
	// req collects the variables and the terminal that the client asks for before the start.
	req     api.ExecRequest
	started bool
	// exec has an empty ID until a command has started, and for SFTP.
	exec       api.Exec
	goroutines sync.WaitGroup
}

// serveSession serves a session channel until the client closes it.
func (t target) serveSession(ctx context.Context, newChannel ssh.NewChannel, reverse *reverseForwards) {
	channel, requests, err := newChannel.Accept()
	if err != nil {
		return
	}
	s := &session{
		target:  t,
		channel: channel,
		reverse: reverse,
		req:     api.ExecRequest{User: t.user, Stdin: true, Env: map[string]string{}},
	}
	attached, detach := context.WithCancel(ctx)
	for request := range requests {
		s.handle(attached, request)
	}
	detach()
	s.goroutines.Wait()
	s.hangUp(context.WithoutCancel(ctx))
}

// hangUp tells the command that its client has left, as OpenSSH does: a command on a terminal gets
// SIGHUP, and any other only loses its input. A sleeping branch is not woken for this.
func (s *session) hangUp(ctx context.Context) {
	if s.exec.ID == "" {
		return
	}
	if b, err := s.org.Branches.Get(ctx, s.branch); err != nil || b.State != api.StateRunning {
		return
	}
	// Either call fails if the command has already ended, which is the usual case.
	if s.exec.Terminal {
		_ = s.org.Execs.Signal(ctx, s.branch, s.exec.ID, "HUP")
	} else {
		_ = s.org.Execs.CloseInput(ctx, s.branch, s.exec.ID)
	}
}

// These are the payloads of a session's requests, as RFC 4254 defines them.
type (
	textPayload   struct{ Value string }
	envPayload    struct{ Name, Value string }
	windowPayload struct{ Cols, Rows, Width, Height uint32 }
	ptyPayload    struct {
		Term                      string
		Cols, Rows, Width, Height uint32
		Modes                     string
	}
)

// parse returns the payload of a request, and whether it is well formed.
func parse[Payload any](request *ssh.Request) (payload Payload, ok bool) {
	err := ssh.Unmarshal(request.Payload, &payload)
	return payload, err == nil
}

// handle answers one of the client's requests.
func (s *session) handle(ctx context.Context, request *ssh.Request) {
	if s.started {
		_ = request.Reply(s.control(ctx, request), nil)
		return
	}
	start := s.parseStart(request)
	if start == nil {
		_ = request.Reply(s.configure(request), nil)
		return
	}
	// The reply has to be sent before any output, and before the channel can be closed.
	s.started = true
	_ = request.Reply(true, nil)
	for _, refusal := range s.reverse.takeRefusals() {
		s.tellError(refusal)
	}
	start(ctx)
}

// configure applies a request that comes before the start, and reports whether it was accepted.
func (s *session) configure(request *ssh.Request) bool {
	switch request.Type {
	case "env":
		variable, ok := parse[envPayload](request)
		// Clients send their locale unasked, and an image seldom has it installed.
		if !ok || variable.Name == "LANG" || strings.HasPrefix(variable.Name, "LC_") {
			return false
		}
		s.req.Env[variable.Name] = variable.Value
		return true
	case "auth-agent-req@openssh.com":
		s.wantsAgent = true
		return true
	case "pty-req":
		pty, ok := parse[ptyPayload](request)
		if !ok {
			return false
		}
		s.req.Terminal = new(terminalSize(pty.Cols, pty.Rows))
		if pty.Term != "" {
			s.req.Env["TERM"] = pty.Term
		}
		return true
	}
	return false
}

// parseStart returns a function that starts what a request asks to run, or nil if the request is
// not a valid start.
func (s *session) parseStart(request *ssh.Request) func(context.Context) {
	text, ok := parse[textPayload](request)
	switch {
	case request.Type == "shell":
		return func(ctx context.Context) { s.startCommand(ctx, "") }
	case request.Type == "exec" && ok:
		return func(ctx context.Context) { s.startCommand(ctx, text.Value) }
	case request.Type == "subsystem" && ok && text.Value == "sftp":
		return s.startSFTP
	}
	return nil
}

// control applies a request to the running command, and reports whether that succeeded.
func (s *session) control(ctx context.Context, request *ssh.Request) bool {
	if s.exec.ID == "" {
		return false
	}
	switch request.Type {
	case "window-change":
		window, ok := parse[windowPayload](request)
		return ok && s.org.Execs.ResizeTerminal(ctx, s.branch, s.exec.ID, terminalSize(window.Cols, window.Rows)) == nil
	case "signal":
		signal, ok := parse[textPayload](request)
		return ok && s.org.Execs.Signal(ctx, s.branch, s.exec.ID, signal.Value) == nil
	}
	return false
}

// terminalSize returns the nearest size that a guest accepts. A client that gives none gets 80 by 24.
func terminalSize(cols, rows uint32) api.TerminalSize {
	if cols == 0 || rows == 0 {
		return api.TerminalSize{Rows: 24, Cols: 80}
	}
	return api.TerminalSize{Rows: int(min(rows, math.MaxUint16)), Cols: int(min(cols, math.MaxUint16))}
}

func (s *session) startSFTP(ctx context.Context) {
	s.goroutines.Go(func() {
		err := s.org.Tunnels.ServeSFTP(ctx, s.branch, s.user, s.channel)
		s.finish(0, err)
	})
}

// startCommand starts a command line, or the shell if command is empty.
func (s *session) startCommand(ctx context.Context, command string) {
	s.req.Command = command
	s.req.Shell = command == ""
	s.setLoginVariables()
	exec, err := s.org.Execs.StartLogin(ctx, s.branch, s.req)
	if err != nil {
		s.finish(0, err)
		return
	}
	s.exec = exec
	s.goroutines.Go(func() { s.relayInput(ctx, exec.ID) })
	s.goroutines.Go(func() {
		exitCode, err := s.relayOutput(ctx, exec.ID)
		s.finish(exitCode, err)
	})
}

// setLoginVariables adds the variables that describe the connection, and lends the agent if the client
// has offered it. The guest adds the variables of the account.
func (s *session) setLoginVariables() {
	// To programs in the guest, the server is their own machine.
	const serverPort = 22
	server := netip.AddrFrom4(guestproto.GuestIP)
	s.req.Env["SSH_CLIENT"] = fmt.Sprintf("%s %d %d", s.from.Addr(), s.from.Port(), serverPort)
	s.req.Env["SSH_CONNECTION"] = fmt.Sprintf("%s %d %s %d", s.from.Addr(), s.from.Port(), server, serverPort)
	if !s.wantsAgent {
		return
	}
	// As with sshd, the command runs even without the agent.
	if path, err := s.reverse.lendAgent(); err != nil {
		s.tellError(fmt.Errorf("your agent is not forwarded: %w", err))
	} else {
		s.req.Env["SSH_AUTH_SOCK"] = path
	}
}

// relayInput passes the client's input to the command until either of them ends.
func (s *session) relayInput(ctx context.Context, execID string) {
	buffer := make([]byte, inputBufferBytes)
	var err error
	for err == nil {
		var n int
		n, err = s.channel.Read(buffer)
		if n > 0 {
			err = s.org.Execs.WriteInput(ctx, s.branch, execID, runner.AtEndOfInput, buffer[:n])
		}
	}
	if errors.Is(err, io.EOF) && ctx.Err() == nil {
		// This fails if the command has already ended.
		_ = s.org.Execs.CloseInput(ctx, s.branch, execID)
	}
	// If the command takes no more input, the client must still not block on sending it.
	_, _ = io.Copy(io.Discard, s.channel)
}

// relayOutput sends the command's output to the client. It returns the exit code once the
// command's commit is durable.
func (s *session) relayOutput(ctx context.Context, execID string) (exitCode int, err error) {
	output, err := s.org.Streams.ExecOutput(ctx, s.branch, execID)
	if err != nil {
		return 0, err
	}
	defer output.Close()
	output.Notice = func(text string) { s.tell("%s", text) }
	final, err := output.Stream(ctx, 0, true, s.writeFrames)
	if err != nil {
		return 0, err
	}
	if final.Error != nil {
		return 0, final.Error
	}
	for _, refusal := range final.Refused {
		s.tell("refused %+q: %s", refusal.Target, refusal.Reason)
	}
	return *final.ExitCode, nil
}

func (s *session) writeFrames(frames []api.Frame) error {
	for _, frame := range frames {
		var stream io.Writer = s.channel
		if frame.Stream == api.Stderr {
			stream = s.channel.Stderr()
		}
		if _, err := stream.Write(frame.Data); err != nil {
			return err
		}
	}
	return nil
}

// tell prints a message from Ramet on the client's standard error.
func (s *session) tell(format string, args ...any) {
	_, _ = fmt.Fprintf(s.channel.Stderr(), "ramet: "+format+"\r\n", args...)
}

func (s *session) tellError(err error) {
	explained := fault.Explain(err)
	s.tell("%s [%s]\r\n%s", strings.Map(printable, explained.Message), explained.Code, explained.Hint)
}

// finish sends the exit code and closes the channel. If err is not nil, it prints the error and
// sends exitFailed instead.
func (s *session) finish(exitCode int, err error) {
	if err != nil {
		s.tellError(err)
		exitCode = exitFailed
	}
	_ = s.channel.CloseWrite()
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(exitCode)}))
	_ = s.channel.Close()
}

// printable replaces control characters, so that text from a guest cannot drive the user's terminal.
func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return unicode.ReplacementChar
	}
	return r
}
