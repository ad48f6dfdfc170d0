package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// relay stands in for a command in a guest: it carries input, signals and the
// terminal's size in, and output and the exit code out.
type relay struct {
	app      *app
	client   *ramet.Client
	input    func(ramet.Execution, context.Context) io.WriteCloser // nil leaves standard input unread
	after    uint64
	detaches bool // the detach key leaves the command running
	joins    bool // another client started the command, and sized its terminal
}

// leftError is why a relay ends when the user sends a second signal.
type leftError struct{ signal syscall.Signal }

func (e leftError) Error() string { return "left on " + unix.SignalName(e.signal) }

// run relays the command that open starts or finds. A signal that comes while
// open is at work is held for the command.
func (r relay) run(ctx context.Context, open func(context.Context) (api.Exec, error)) error {
	outer := ctx
	ctx, abort := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer abort(nil)

	caught, first := make(chan os.Signal, 2), make(chan syscall.Signal, 1)
	signal.Notify(caught, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(caught)
	// Dying of SIGPIPE would leave the command printing and the terminal raw.
	// While it is caught, the write fails with EPIPE instead.
	broken := make(chan os.Signal, 1)
	signal.Notify(broken, syscall.SIGPIPE)
	defer signal.Stop(broken)
	helpers.Go(func() {
		sig, ok := receive(ctx, caught)
		if !ok {
			return
		}
		first <- sig.(syscall.Signal)
		// timeout(1) sends its SIGTERM twice: to this process, and then to its group.
		for at, was := time.Now(), sig; ok; {
			if sig, ok = receive(ctx, caught); ok && (sig != was || sig != syscall.SIGTERM || time.Since(at) > time.Second) {
				abort(leftError{sig.(syscall.Signal)})
			}
		}
	})

	exec, err := open(ctx)
	if err != nil {
		if left, ok := errors.AsType[leftError](context.Cause(ctx)); ok {
			return api.Errorf(api.CodeInterrupted, "%v before the command was known to have started", left).
				WithHint("It may still run. Look for it with `ramet ps`.")
		}
		return err
	}
	helpers.Go(func() {
		if sig, ok := receive(ctx, first); ok {
			if exec.Command == api.ShellCommand { // which would ignore the others
				sig = syscall.SIGHUP
			}
			abortUnlessEnded(abort, exec, "forward the signal", r.client.Execution(exec).SendSignal(ctx, unix.SignalName(sig)))
		}
	})
	if exec.Terminal && exec.State == api.ExecRunning {
		resized := make(chan os.Signal, 1)
		if r.joins {
			resized <- syscall.SIGWINCH
		}
		signal.Notify(resized, syscall.SIGWINCH)
		defer signal.Stop(resized)
		helpers.Go(func() { r.forwardSizes(ctx, exec, resized) })
	}

	var stdout, stderr capture
	each := r.passBrokenPipe(ctx, exec, ramet.WriteTo(r.app.stdout, r.app.stderr))
	if r.app.json {
		each = ramet.WriteTo(&stdout, &stderr)
	}
	ended, err := r.stream(ctx, abort, exec, each)
	if left, ok := errors.AsType[leftError](err); ok {
		return r.leave(exec, left.signal)
	}
	if errors.Is(err, errDetached) {
		return r.detach(outer, exec)
	}
	if err != nil {
		return err
	}
	return r.finish(newExecResult(ended, &stdout, &stderr))
}

// passBrokenPipe makes write end the relay quietly once nobody reads the output.
// The command gets SIGPIPE, as it would in a local pipeline: the branch's log
// never stops reading, so `yes` would otherwise fill the host's disk. A client
// that only joined leaves the command alone.
func (r relay) passBrokenPipe(ctx context.Context, exec api.Exec, write func(api.Frame) error) func(api.Frame) error {
	return func(f api.Frame) error {
		if err := write(f); !errors.Is(err, syscall.EPIPE) {
			return err
		}
		if !r.joins && exec.State == api.ExecRunning {
			if err := r.client.Execution(exec).SendSignal(ctx, "SIGPIPE"); err != nil && api.CodeOf(err) != api.CodeExecEnded {
				return fmt.Errorf("forward SIGPIPE: %w", err)
			}
		}
		return exitCode(128 + int(syscall.SIGPIPE))
	}
}

func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value = <-from:
		return value, true
	case <-ctx.Done():
		return value, false
	}
}

// stream carries the command's input and output until it ends or the relay is
// aborted. Nothing can interrupt a read or a write of this process's own
// streams, so the goroutines that make them are not waited for.
func (r relay) stream(ctx context.Context, abort context.CancelCauseFunc, exec api.Exec, each func(api.Frame) error) (api.Exec, error) {
	if r.input != nil {
		if exec.Terminal {
			restore, err := r.app.rawStdin()
			if err != nil {
				return exec, err
			}
			defer restore()
		}
		go func() { abortUnlessEnded(abort, exec, "forward standard input", r.forwardInput(ctx, exec)) }()
	}
	done := make(chan api.Exec, 1)
	go func() {
		note := func(text string) { r.app.note("ramet: %s\r", escape(text)) } // the terminal may be raw
		ended, err := r.client.Execution(exec).OnNotice(note).Frames(ctx, r.after, each)
		if err != nil {
			abort(err)
		}
		done <- ended
	}()
	ended, _ := receive(ctx, done)
	return ended, context.Cause(ctx)
}

// forwardInput leaves the command's input open after a failure, because an end
// of file would pass a part off as the whole.
func (r relay) forwardInput(ctx context.Context, exec api.Exec) error {
	w := r.input(r.client.Execution(exec), ctx)
	// The wrappers hide a file's WriteTo, which would ignore the buffer.
	var from io.Reader = struct{ io.Reader }{r.app.stdin}
	if r.detaches {
		from = detacher{from}
	}
	if _, err := io.CopyBuffer(w, from, make([]byte, api.MaxStdinChunk)); err != nil {
		return err
	}
	return w.Close()
}

func (r relay) forwardSizes(ctx context.Context, exec api.Exec, resized <-chan os.Signal) {
	for {
		if _, ok := receive(ctx, resized); !ok {
			return
		}
		if size, ok := r.app.terminalSize(); ok {
			_ = r.client.Execution(exec).ResizeTerminal(ctx, size) // a stale size is no reason to drop the command
		}
	}
}

// abortUnlessEnded ends the relay if err is a failure to reach a command that
// has not ended.
func abortUnlessEnded(abort context.CancelCauseFunc, exec api.Exec, operation string, err error) {
	if err == nil || api.CodeOf(err) == api.CodeExecEnded {
		return
	}
	if errors.Is(err, errDetached) {
		abort(err)
		return
	}
	e := asAPIError(fmt.Errorf("%s: %w", operation, err), api.CodeInterrupted)
	if e.Hint == "" {
		e = e.WithHint("The command may still run. End it with `ramet kill %s %s`.", exec.Branch, exec.ID)
	}
	abort(e)
}

func (r relay) leave(exec api.Exec, sig syscall.Signal) error {
	again := "ramet attach"
	if r.input != nil {
		again += " -i"
	}
	r.app.note("ramet: the command is still running; return to it with `%s %s %s`", again, exec.Branch, exec.ID)
	if err := r.app.report(exec, ""); err != nil {
		return err
	}
	return exitCode(128 + int(sig))
}

func (r relay) finish(result execResult) error {
	switch {
	case result.ExitCode == nil:
		return api.Errorf(api.CodeInternal, "exec %s ended without an exit code", result.ID).
			WithHint("Look at it with `ramet ps %s --all`.", result.Branch)
	case result.TimedOut:
		r.app.note("ramet: the command timed out after %s", formatMillis(result.DurationMS))
	case result.OutOfMemory:
		r.app.note("ramet: the command ran out of memory")
	}
	if result.RolledBack {
		r.app.note("ramet: the command was rolled back, and `ramet diff %s` shows what it had done", shortID(result.CommitID))
	}
	for _, refusal := range result.Refused {
		r.app.note("ramet: refused %s: %s", escape(refusal.Target), escape(refusal.Reason))
	}
	if err := r.app.report(result, ""); err != nil {
		return err
	}
	return exitCode(*result.ExitCode)
}
