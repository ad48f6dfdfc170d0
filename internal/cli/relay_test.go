package cli

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
)

const (
	startRoute    = "POST /v1/branches/b/execs"
	findRoute     = "GET /v1/branches/b/execs/e"
	resumeRoute   = "POST /v1/branches/b/resume"
	streamRoute   = findRoute + "/stream"
	signalRoute   = startRoute + "/e/signal"
	stdinRoute    = startRoute + "/e/stdin"
	eofRoute      = "DELETE /v1/branches/b/execs/e/stdin"
	terminalRoute = "PUT /v1/branches/b/execs/e/terminal"
)

var runningExec = api.Exec{ID: "e", Branch: "b", State: api.ExecRunning}

func printed(stream api.Stream, data string) api.StreamLine {
	return api.StreamLine{Frame: &api.Frame{Stream: stream, Data: []byte(data)}}
}

func endedWith(outcome api.Outcome) api.StreamLine {
	return api.StreamLine{End: true, Exec: &api.Exec{ID: "e", Branch: "b", State: api.ExecDone, Outcome: outcome, CommitID: "c1"}}
}

func exited(code int) api.StreamLine { return endedWith(api.Outcome{ExitCode: &code}) }

// streamOf serves a stream of steps: an event is sent, a function is called,
// and a channel is waited for. The stream then stays open until the client goes.
func streamOf(steps ...any) func(http.ResponseWriter, *http.Request) {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, step := range steps {
			switch step := step.(type) {
			case func():
				step()
			case chan struct{}:
				receive(r.Context(), step)
			default:
				sendJSON(w, step)
			}
		}
		<-r.Context().Done()
	}
}

// notifyingHandler returns a handler, and a channel that receives a value for each call to it.
func notifyingHandler() (func(http.ResponseWriter, *http.Request), chan struct{}) {
	called := make(chan struct{}, 8)
	return func(w http.ResponseWriter, _ *http.Request) {
		sendJSON(w, nil)
		called <- struct{}{}
	}, called
}

// raise returns a step that signals this process. The relay is listening by the
// time that it makes a request.
func raise(sig syscall.Signal) func() { return func() { _ = syscall.Kill(os.Getpid(), sig) } }

func TestRelayReportsHowTheCommandEnded(t *testing.T) {
	lost := api.StreamLine{End: true, Exec: &api.Exec{State: api.ExecInterrupted, Error: api.Errorf(api.CodeInterrupted, "the VM ended")}}
	for name, c := range map[string]struct {
		end  api.StreamLine
		code int
		note string
	}{
		"success":       {exited(0), 0, ""},
		"failure":       {exited(7), 7, ""},
		"signal":        {endedWith(api.Outcome{ExitCode: new(143), Signal: "SIGTERM"}), 143, ""},
		"timeout":       {endedWith(api.Outcome{ExitCode: new(124), TimedOut: true, DurationMS: 1500}), 124, "ramet: the command timed out after 1.5s\n"},
		"out of memory": {endedWith(api.Outcome{ExitCode: new(137), OutOfMemory: true}), 137, "ramet: the command ran out of memory\n"},
		"interrupted":   {lost, 125, "ramet: the VM ended [interrupted]\n"},
		"no exit code":  {endedWith(api.Outcome{}), 125, "ramet: exec e ended without an exit code [internal]\nLook at it with `ramet ps b --all`.\n"},
	} {
		t.Run(name, func(t *testing.T) {
			stream := streamOf(printed(api.Stdout, "a\xff"), api.StreamLine{}, printed(api.Stderr, "def"), printed(api.Stdout, "\x00c"), c.end)
			d := newFakeDaemon(t, replies{startRoute: runningExec, streamRoute: stream})
			unread := iotest.ErrReader(errors.New("standard input was read without -i"))
			d.runWith(unread, nil, "exec", "b", "--", "x").want(t, transcript{c.code, "a\xff\x00c", "def" + c.note})
		})
	}
}

func TestRelayAsJSON(t *testing.T) {
	stream := streamOf(printed(api.Stdout, "\xc3"), printed(api.Stderr, "\xff"), printed(api.Stdout, "\xa9"), exited(3))
	got := newFakeDaemon(t, replies{startRoute: runningExec, streamRoute: stream}).run("exec", "b", "--json", "--", "x")
	if got.code != 3 || got.stderr != "" {
		t.Errorf("got %#v", got)
	}
	result := decodeJSON[map[string]any](t, got.stdout)
	for key, want := range map[string]any{
		"exit_code": 3.0, "commit_id": "c1", "stdout": "é", "stdout_base64": nil, "stderr_base64": "/w==", "stdout_truncated": false,
	} {
		if result[key] != want {
			t.Errorf("%s is %v, want %v", key, result[key], want)
		}
	}
}

func TestRelayForwardsAllOfTheInputAndItsEnd(t *testing.T) {
	input := make([]byte, 2*api.MaxStdinChunk+1)
	_, _ = rand.Read(input)
	chunks := make(chan []byte, 8)
	eof, gotEOF := notifyingHandler()
	d := newFakeDaemon(t, replies{
		startRoute: runningExec, eofRoute: eof, streamRoute: streamOf(gotEOF, exited(0)),
		stdinRoute: func(w http.ResponseWriter, r *http.Request) {
			chunk, _ := io.ReadAll(r.Body)
			chunks <- chunk
			sendJSON(w, nil)
		},
	})
	d.runWith(bytes.NewReader(input), nil, "exec", "b", "-i", "--", "cat").want(t, transcript{})
	var got []byte
	for len(chunks) > 0 {
		got = append(got, <-chunks...)
	}
	if !bytes.Equal(got, input) {
		t.Errorf("the command got %d bytes that are not the input's %d", len(got), len(input))
	}
}

func TestRelayDoesNotWaitForInputThatStaysOpen(t *testing.T) {
	r, w := io.Pipe()
	defer w.CloseWithError(errors.New("the test is over"))
	d := newFakeDaemon(t, replies{startRoute: runningExec, streamRoute: streamOf(exited(0))})
	d.runWith(r, nil, "exec", "b", "-i", "--", "true").want(t, transcript{})
}

func TestRelaySendsNoEndOfFileAfterAFailedRead(t *testing.T) {
	d := newFakeDaemon(t, replies{startRoute: runningExec, streamRoute: streamOf(), stdinRoute: nil})
	input := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(syscall.EIO))
	d.runWith(input, nil, "exec", "b", "-i", "--", "cat").wantFailure(t, 125, "forward standard input", "`ramet kill b e`")
}

func TestACommandThatHasEndedIsNoFailureToForward(t *testing.T) {
	abortOnFailure(func(err error) { t.Errorf("aborted with %v", err) }, runningExec, "forward", api.Errorf(api.CodeExecEnded, "ended"))
}

func TestRelayForwardsTheFirstSignal(t *testing.T) {
	signal, signalled := notifyingHandler()
	d := newFakeDaemon(t, replies{startRoute: runningExec, signalRoute: signal, streamRoute: streamOf(raise(syscall.SIGTERM), signalled, exited(9))})
	d.run("exec", "b", "--", "x").want(t, transcript{code: 9})
	d.wantCall(signalRoute + ` {"signal":"SIGTERM"}`)
}

func TestRelayTakesTheDoubleSignalOfTimeoutForOne(t *testing.T) {
	signal, signalled := notifyingHandler()
	stream := streamOf(raise(syscall.SIGTERM), signalled, raise(syscall.SIGTERM), printed(api.Stdout, "bye"), exited(9))
	d := newFakeDaemon(t, replies{startRoute: runningExec, signalRoute: signal, streamRoute: stream})
	d.run("exec", "b", "--", "x").want(t, transcript{code: 9, stdout: "bye"})
}

func TestRelayLeavesOnTheSecondSignal(t *testing.T) {
	signal, signalled := notifyingHandler()
	stream := streamOf(raise(syscall.SIGINT), signalled, raise(syscall.SIGINT))
	d := newFakeDaemon(t, replies{startRoute: runningExec, signalRoute: signal, streamRoute: stream})
	d.run("exec", "b", "--", "x").wantFailure(t, 130, "still running", "`ramet attach b e`")
}

func TestRelayLeavesBeforeTheCommandHasStarted(t *testing.T) {
	// Two signals of one kind could arrive as one.
	d := newFakeDaemon(t, replies{startRoute: streamOf(raise(syscall.SIGINT), raise(syscall.SIGTERM))})
	d.run("exec", "b", "--", "x").wantFailure(t, 125, "[interrupted]", "It may still run")
}

type brokenPipe struct{}

func (brokenPipe) Write([]byte) (int, error) {
	return 0, &os.PathError{Op: "write", Err: syscall.EPIPE}
}

func TestABrokenPipeReachesOnlyACommandThatThisClientStarted(t *testing.T) {
	stream := streamOf(printed(api.Stdout, "y\n"))
	d := newFakeDaemon(t, replies{startRoute: runningExec, streamRoute: stream, signalRoute: nil})
	d.runWith(nil, brokenPipe{}, "exec", "b", "--", "yes").want(t, transcript{code: 141})
	d.wantCall(signalRoute + ` {"signal":"SIGPIPE"}`)

	d = newFakeDaemon(t, replies{findRoute: runningExec, resumeRoute: nil, streamRoute: stream})
	d.runWith(nil, brokenPipe{}, "attach", "b", "e").want(t, transcript{code: 141})
}

func TestAttachWakesTheBranchOnlyForARunningCommand(t *testing.T) {
	stream := streamOf(printed(api.Stdout, "out"), exited(4))
	d := newFakeDaemon(t, replies{findRoute: runningExec, resumeRoute: nil, streamRoute: stream})
	d.run("attach", "b", "e", "--after", "5").want(t, transcript{code: 4, stdout: "out"})
	d.wantCall(resumeRoute)
	d.wantCall(streamRoute + "?after_seq=5")
	d.run("attach", "-i", "b", "e").wantFailure(t, 125, "takes no input")

	d = newFakeDaemon(t, replies{findRoute: exited(4).Exec, streamRoute: stream})
	d.run("attach", "-i", "b", "e").want(t, transcript{code: 4, stdout: "out"})
}

func TestRelayOnATerminal(t *testing.T) {
	keyboard, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer tty.Close()
	defer keyboard.Close()
	fd := int(tty.Fd())
	setRows := func(rows uint16) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: 100}) }
	setRows(30)
	before, _ := unix.IoctlGetTermios(fd, unix.TCGETS)

	exec := runningExec
	exec.Terminal = true
	resize, resized := notifyingHandler()
	stdin, typed := notifyingHandler()
	d := newFakeDaemon(t, replies{startRoute: exec, terminalRoute: resize, stdinRoute: stdin, streamRoute: streamOf(
		func() { setRows(40) }, raise(syscall.SIGWINCH), resized,
		// Only a raw terminal passes Ctrl-C on as a byte.
		func() { _, _ = keyboard.WriteString("\x03") }, typed,
		exited(0),
	)})
	d.runWith(tty, nil, "exec", "b", "-it", "--", "bash").want(t, transcript{})
	d.wantCall(startRoute + ` {"command":"bash","stdin":true,"terminal":{"rows":30,"cols":100}}`)
	d.wantCall(terminalRoute + ` {"rows":40,"cols":100}`)
	d.wantCall(stdinRoute + "?offset=0 \x03")
	if after, err := unix.IoctlGetTermios(fd, unix.TCGETS); err != nil || !reflect.DeepEqual(after, before) {
		t.Errorf("the terminal was left as %+v, %v; want %+v", after, err, before)
	}
}
