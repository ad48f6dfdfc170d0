package sshd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// exitFailed is what ssh itself exits with on a failure.
const exitFailed = 255

// session is one command, shell or SFTP server.
type session struct {
	connection
	channel ssh.Channel
	req     api.ExecRequest
	started bool
	exec    api.Exec
	jobs    sync.WaitGroup
}

func (c connection) session(ctx context.Context, open ssh.NewChannel) {
	channel, requests, err := open.Accept()
	if err != nil {
		return
	}
	s := &session{connection: c, channel: channel, req: api.ExecRequest{User: c.user, Stdin: true, Env: map[string]string{}}}
	attached, leave := context.WithCancel(ctx)
	for r := range requests {
		s.handle(attached, r)
	}
	leave()
	s.jobs.Wait()
	// As under sshd, a terminal is hung up, and other commands only lose their input.
	// A branch that sleeps is left alone.
	if b, err := s.org.Branch(context.WithoutCancel(ctx), s.branch); err != nil || b.State != api.StateRunning || s.exec.ID == "" {
		return
	}
	if s.exec.Terminal {
		_ = s.org.Signal(context.WithoutCancel(ctx), s.branch, s.exec.ID, "HUP") // it may have ended
	} else {
		_ = s.org.CloseInput(context.WithoutCancel(ctx), s.branch, s.exec.ID)
	}
}

func terminalSize(cols, rows uint32) api.TerminalSize {
	if cols == 0 || rows == 0 {
		return api.TerminalSize{Rows: 24, Cols: 80}
	}
	return api.TerminalSize{Rows: int(min(rows, 65535)), Cols: int(min(cols, 65535))}
}

func (s *session) handle(ctx context.Context, r *ssh.Request) {
	var text struct{ Value string }
	var variable struct{ Name, Value string }
	var window struct{ Cols, Rows, Width, Height uint32 }
	var terminal struct {
		Name                      string
		Cols, Rows, Width, Height uint32
		Modes                     string
	}
	is := func(kind string, payload any) bool { return r.Type == kind && ssh.Unmarshal(r.Payload, payload) == nil }
	ok, then := true, func() {}
	switch {
	case s.exec.ID != "" && is("window-change", &window):
		ok = s.org.ResizeTerminal(ctx, s.branch, s.exec.ID, terminalSize(window.Cols, window.Rows)) == nil
	case s.exec.ID != "" && is("signal", &text):
		ok = s.org.Signal(ctx, s.branch, s.exec.ID, text.Value) == nil
	case s.started:
		ok = false
	case is("env", &variable):
		// Clients send their locale unasked, and an image seldom has it.
		if ok = variable.Name != "LANG" && !strings.HasPrefix(variable.Name, "LC_"); ok {
			s.req.Env[variable.Name] = variable.Value
		}
	case is("pty-req", &terminal):
		if s.req.Terminal = new(terminalSize(terminal.Cols, terminal.Rows)); terminal.Name != "" {
			s.req.Env["TERM"] = terminal.Name
		}
	case r.Type == "shell" || is("exec", &text):
		s.started, s.req.Command, s.req.Shell, then = true, text.Value, text.Value == "", func() { s.start(ctx) }
	case is("subsystem", &text) && text.Value == "sftp":
		s.started, then = true, func() { s.jobs.Go(func() { s.end(0, s.org.ServeSFTP(ctx, s.branch, s.user, s.channel)) }) }
	default:
		ok = false
	}
	_ = r.Reply(ok, nil) // the client may have left
	then()
}

func (s *session) start(ctx context.Context) {
	exec, err := s.org.StartExec(ctx, s.branch, s.req, "")
	if err != nil {
		s.end(0, err)
		return
	}
	s.exec = exec
	s.jobs.Go(func() {
		var err error
		for buf := make([]byte, 256<<10); err == nil; {
			var n int
			if n, err = s.channel.Read(buf); n > 0 {
				err = s.org.WriteInput(ctx, s.branch, exec.ID, -1, buf[:n])
			}
		}
		if errors.Is(err, io.EOF) && ctx.Err() == nil {
			_ = s.org.CloseInput(ctx, s.branch, exec.ID) // it may have ended
		}
		_, _ = io.Copy(io.Discard, s.channel)
	})
	s.jobs.Go(func() { s.end(s.relayOutput(ctx, exec)) })
}

// relayOutput returns the exit code, once the command's commit is durable.
func (s *session) relayOutput(ctx context.Context, exec api.Exec) (int, error) {
	out, err := s.org.ExecOutput(ctx, s.branch, exec.ID)
	if err != nil {
		return 0, err
	}
	defer out.Close()
	out.Notice = func(text string) { s.say("%s", text) }
	final, err := out.Stream(ctx, 0, true, func(frames []api.Frame) (err error) {
		for i := 0; i < len(frames) && err == nil; i++ {
			to := io.Writer(s.channel)
			if frames[i].Stream == api.Stderr {
				to = s.channel.Stderr()
			}
			_, err = to.Write(frames[i].Data)
		}
		return err
	})
	switch {
	case err != nil:
		return 0, err
	case final.Error != nil:
		return 0, final.Error
	}
	for _, r := range final.Refused {
		s.say("refused %+q: %s", r.Target, r.Reason)
	}
	return *final.ExitCode, nil
}

// say and end ignore errors, which mean that the client has left.
func (s *session) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.channel.Stderr(), "ramet: "+format+"\r\n", args...)
}

func (s *session) end(code int, err error) {
	if err != nil {
		e := engine.Explain(err)
		s.say("%s [%s]\r\n%s", strings.Map(printable, e.Message), e.Code, e.Hint)
		code = exitFailed
	}
	_ = s.channel.CloseWrite()
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(code)}))
	_ = s.channel.Close()
}

// printable keeps a guest's text from driving the terminal.
func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return unicode.ReplacementChar
	}
	return r
}
