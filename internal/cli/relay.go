package cli

import (
	"bytes"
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

const (
	// detachKey is Ctrl-].
	detachKey = 0x1d
	// repeatedSigtermWindow is how soon a second SIGTERM counts as a copy of the first. timeout(1) sends
	// its SIGTERM twice: to this process, and then to the process group.
	repeatedSigtermWindow = time.Second
)

// execRelay stands in for a command that runs in a guest. It carries input, signals and the
// terminal's size to the command, and brings its output and its exit code back.
type execRelay struct {
	app    *app
	client *ramet.Client
	// openInput opens the command's standard input. If it is nil, this process's input is not read.
	openInput func(ramet.Execution, context.Context) io.WriteCloser
	// afterSeq is the number of the last frame of output to skip.
	afterSeq uint64
	// canDetach makes the detach key end the relay, and leave the command running.
	canDetach bool
	// attached says that another client started the command.
	attached bool
}

// secondSignalError ends a relay when the user sends a second signal. The command keeps running.
type secondSignalError struct{ signal syscall.Signal }

func (e secondSignalError) Error() string { return "left on " + unix.SignalName(e.signal) }

// errDetached ends a relay when the user presses the detach key.
var errDetached = errors.New("detached")

// detachReader reads up to the detach key, and then fails with errDetached.
type detachReader struct{ io.Reader }

func (d detachReader) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if i := bytes.IndexByte(p[:n], detachKey); i >= 0 {
		return i, errDetached
	}
	return n, err
}

// attach relays a command that another client started.
func (r execRelay) attach(ctx context.Context, exec api.Exec) error {
	r.attached = true
	return r.run(ctx, func(context.Context) (api.Exec, error) { return exec, nil })
}

// run calls start, and relays the command that it returns. A signal that arrives while start is at
// work is held, and passed on once the command exists.
func (r execRelay) run(parent context.Context, start func(context.Context) (api.Exec, error)) error {
	ctx, abort := context.WithCancelCause(parent)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer abort(nil)

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)
	// Dying of SIGPIPE would leave the command printing and the terminal raw. While the signal is
	// caught, the write fails with EPIPE instead.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)
	firstSignal := make(chan syscall.Signal, 1)
	helpers.Go(func() { watchSignals(ctx, signals, firstSignal, abort) })

	exec, err := start(ctx)
	if err != nil {
		if left, ok := errors.AsType[secondSignalError](context.Cause(ctx)); ok {
			return api.Errorf(api.CodeInterrupted, "%v before the command was known to have started", left).
				WithHint("It may still run. Look for it with `ramet ps`.")
		}
		return err
	}
	helpers.Go(func() {
		abortOnFailure(abort, exec, "forward the signal", r.forwardSignal(ctx, exec, firstSignal))
	})
	if exec.Terminal && exec.State == api.ExecRunning {
		resized := make(chan os.Signal, 1)
		if r.attached {
			// The command's terminal still has the size that the other client gave it.
			resized <- syscall.SIGWINCH
		}
		signal.Notify(resized, syscall.SIGWINCH)
		defer signal.Stop(resized)
		helpers.Go(func() { r.forwardSizes(ctx, exec, resized) })
	}

	var stdout, stderr capture
	writeFrame := r.passBrokenPipe(ctx, exec, ramet.WriteTo(r.app.stdout, r.app.stderr))
	if r.app.json {
		writeFrame = ramet.WriteTo(&stdout, &stderr)
	}
	ended, err := r.stream(ctx, abort, exec, writeFrame)
	if left, ok := errors.AsType[secondSignalError](err); ok {
		return r.leaveRunning(exec, left.signal)
	}
	if errors.Is(err, errDetached) {
		return r.detach(parent, exec)
	}
	if err != nil {
		return err
	}
	return r.finish(newExecResult(ended, &stdout, &stderr))
}

// watchSignals sends the first signal to first, which must have room for it, and aborts the relay at
// the second signal.
func watchSignals(ctx context.Context, signals <-chan os.Signal, first chan<- syscall.Signal, abort context.CancelCauseFunc) {
	original, ok := receive(ctx, signals)
	if !ok {
		return
	}
	first <- original.(syscall.Signal)
	receivedAt := time.Now()
	for {
		next, ok := receive(ctx, signals)
		if !ok {
			return
		}
		isCopy := original == syscall.SIGTERM && next == syscall.SIGTERM && time.Since(receivedAt) <= repeatedSigtermWindow
		if !isCopy {
			abort(secondSignalError{next.(syscall.Signal)})
			return
		}
	}
}

// receive waits for a value from a channel. ok is false if ctx ends first.
func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value = <-from:
		return value, true
	case <-ctx.Done():
		return value, false
	}
}

// forwardSignal waits for one signal, and sends it to the command.
func (r execRelay) forwardSignal(ctx context.Context, exec api.Exec, signals <-chan syscall.Signal) error {
	sig, ok := receive(ctx, signals)
	if !ok {
		return nil
	}
	if exec.Command == api.ShellCommand {
		// An interactive shell does not end on SIGINT or SIGTERM.
		sig = syscall.SIGHUP
	}
	return r.client.Execution(exec).SendSignal(ctx, unix.SignalName(sig))
}

// forwardSizes gives the command the size of this process's terminal each time that it changes.
func (r execRelay) forwardSizes(ctx context.Context, exec api.Exec, resized <-chan os.Signal) {
	for {
		if _, ok := receive(ctx, resized); !ok {
			return
		}
		if size, ok := r.app.terminalSize(); ok {
			// A stale size is no reason to stop relaying the command.
			_ = r.client.Execution(exec).ResizeTerminal(ctx, size)
		}
	}
}

// forwardInput copies this process's input to the command, and then closes the command's input. After
// a failure it leaves that open, because an end of file would pass a part off as the whole.
func (r execRelay) forwardInput(ctx context.Context, exec api.Exec) error {
	to := r.openInput(r.client.Execution(exec), ctx)
	// The wrapper hides a file's WriteTo method, which would make CopyBuffer ignore the buffer.
	var from io.Reader = struct{ io.Reader }{r.app.stdin}
	if r.canDetach {
		from = detachReader{from}
	}
	if _, err := io.CopyBuffer(to, from, make([]byte, api.MaxStdinChunk)); err != nil {
		return err
	}
	return to.Close()
}

// passBrokenPipe wraps write, so that the relay ends quietly once nobody reads the output. The command
// then gets SIGPIPE, as it would in a local pipeline. The branch's log never stops reading, so `yes`
// would otherwise fill the host's disk. A relay that only attached sends the command no signal.
func (r execRelay) passBrokenPipe(ctx context.Context, exec api.Exec, write func(api.Frame) error) func(api.Frame) error {
	return func(frame api.Frame) error {
		if err := write(frame); !errors.Is(err, syscall.EPIPE) {
			return err
		}
		if !r.attached && exec.State == api.ExecRunning {
			err := r.client.Execution(exec).SendSignal(ctx, "SIGPIPE")
			if err != nil && api.CodeOf(err) != api.CodeExecEnded {
				return fmt.Errorf("forward SIGPIPE: %w", err)
			}
		}
		return exitOnSignal(syscall.SIGPIPE)
	}
}

// stream carries the command's input and output until it ends or the relay is aborted. Nothing can
// interrupt a read or a write of this process's own streams, so stream does not wait for the
// goroutines that make them.
func (r execRelay) stream(
	ctx context.Context, abort context.CancelCauseFunc, exec api.Exec, write func(api.Frame) error,
) (api.Exec, error) {
	if r.openInput != nil {
		if exec.Terminal {
			restore, err := r.app.rawStdin()
			if err != nil {
				return exec, err
			}
			defer restore()
		}
		go func() { abortOnFailure(abort, exec, "forward standard input", r.forwardInput(ctx, exec)) }()
	}
	done := make(chan api.Exec, 1)
	go func() {
		// The terminal may be raw, and then needs a carriage return to start the next line.
		printNotice := func(text string) { r.app.note("ramet: %s\r", escape(text)) }
		ended, err := r.client.Execution(exec).OnNotice(printNotice).Frames(ctx, r.afterSeq, write)
		if err != nil {
			abort(err)
		}
		done <- ended
	}()
	ended, _ := receive(ctx, done)
	return ended, context.Cause(ctx)
}

// abortOnFailure ends the relay if an operation on the command failed. It is no failure that the
// command has ended, since the stream of output is about to say so.
func abortOnFailure(abort context.CancelCauseFunc, exec api.Exec, operation string, err error) {
	if err == nil || api.CodeOf(err) == api.CodeExecEnded {
		return
	}
	if errors.Is(err, errDetached) {
		abort(err)
		return
	}
	failure := asAPIError(fmt.Errorf("%s: %w", operation, err), api.CodeInterrupted)
	if failure.Hint == "" {
		failure = failure.WithHint("The command may still run. End it with `ramet kill %s %s`.", exec.Branch, exec.ID)
	}
	abort(failure)
}

// leaveRunning ends a relay after a second signal, and tells the user how to get back to the command.
func (r execRelay) leaveRunning(exec api.Exec, sig syscall.Signal) error {
	attach := "ramet attach"
	if r.openInput != nil {
		attach += " -i"
	}
	r.app.note("ramet: the command is still running; return to it with `%s %s %s`", attach, exec.Branch, exec.ID)
	if err := r.app.report(exec, ""); err != nil {
		return err
	}
	return exitOnSignal(sig)
}

// detach ends a relay after the detach key. It commits what was done on the terminal, unless the
// branch is hibernated and so has committed that already.
func (r execRelay) detach(ctx context.Context, exec api.Exec) error {
	branch, err := r.client.GetBranch(ctx, exec.Branch)
	if err != nil {
		return err
	}
	if branch.State != api.StateHibernated {
		if _, err := r.client.Commit(ctx, exec.Branch, api.CommitRequest{Message: "left " + exec.ID}); err != nil {
			return err
		}
	}
	r.app.note("\nramet: detached and committed; return with `ramet attach -i %s %s`", exec.Branch, exec.ID)
	return r.app.report(exec, "")
}

// finish ends a relay whose command has ended. It reports the result, and returns the exit code.
func (r execRelay) finish(result execResult) error {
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
		r.app.noteRefusal(refusal.Target, refusal.Reason)
	}
	if err := r.app.report(result, ""); err != nil {
		return err
	}
	return exitCode(*result.ExitCode)
}
