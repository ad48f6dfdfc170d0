package guestlink

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

var one = []string{"a"}

func wantIs(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

func TestOutcomes(t *testing.T) {
	for name, tc := range map[string]struct {
		exited guestproto.Exited
		want   api.Outcome
	}{
		"exit": {
			guestproto.Exited{Code: 3, Duration: 1500 * time.Microsecond},
			api.Outcome{ExitCode: new(3), DurationMS: 1.5},
		},
		"out of memory": {
			guestproto.Exited{Signal: 9, OutOfMemory: true},
			api.Outcome{ExitCode: new(137), Signal: "SIGKILL", OutOfMemory: true},
		},
		"unnamed signal": {guestproto.Exited{Signal: 40}, api.Outcome{ExitCode: new(168), Signal: "SIG40"}},
		"timeout": {
			guestproto.Exited{Signal: 15, TimedOut: true},
			api.Outcome{ExitCode: new(124), Signal: "SIGTERM", TimedOut: true},
		},
		"nonsense": {guestproto.Exited{Code: -1, Duration: -1}, api.Outcome{ExitCode: new(255)}},
	} {
		t.Run(name, func(t *testing.T) {
			withHarness(t, one, func(t *testing.T, r *harness) {
				tc.exited.Handle = 1
				r.agentSends(&guestproto.Started{Handle: 1, Cwd: "/\xff" + strings.Repeat("x", maxGuestText)}, &tc.exited)
				c, _ := r.FirstEnded()
				wantEqual(t, "outcome", c.Outcome, &tc.want)
				wantEqual(t, "folder", c.Invocation.Cwd, "/\uFFFD"+strings.Repeat("x", maxGuestText-2))
			})
		})
	}
}

func TestRefusals(t *testing.T) {
	for why, code := range map[guestproto.Refusal]api.Code{
		guestproto.RefusedCwd:   api.CodeInvalidCwd,
		guestproto.RefusedUser:  api.CodeInvalidUser,
		guestproto.RefusedOther: api.CodeVMFailed,
	} {
		withHarness(t, one, func(t *testing.T, r *harness) {
			r.agentSends(&guestproto.Refused{Handle: 1, Why: why})
			c, _ := r.FirstEnded()
			wantCode(t, c.Refusal, code)
			wantEqual(t, "ends", r.ends.Load(), 1)
		})
	}
}

func TestCommandEndsOnce(t *testing.T) {
	withHarness(t, one, func(t *testing.T, r *harness) {
		late := []guestproto.Message{
			&guestproto.InputTaken{Handle: 1}, &guestproto.Exited{Handle: 1, Code: 2}, &guestproto.Refused{Handle: 1},
			&guestproto.Output{Handle: 1, Data: []byte("late")},
		}
		r.agentSends(&guestproto.Exited{Handle: 1, Code: 1})
		r.agentSends(late...)
		c, _ := r.FirstEnded()
		wantEqual(t, "exit code", *c.Outcome.ExitCode, 1)
		wantEqual(t, "refusal", c.Refusal, nil)
		wantCode(t, r.Signal(t.Context(), "a", 9), api.CodeExecEnded)
		r.Forget("a")
		r.agentSends(late...)
		wantCode(t, r.CloseInput(t.Context(), "a"), api.CodeExecEnded)
		wantEqual(t, "ends", r.ends.Load(), 1)
		wantEqual(t, "the log", r.log.all(), []frame{{"", api.Stdout, "late"}, {"", api.Stdout, "late"}})
	})
}

// A caller checks the size before there is a handle, which takes a byte more from 128 on.
func TestCommandThatItsHandleMakesTooLargeIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := NewState()
		state.LastHandle = 127
		r := loadHarness(t, state, guestproto.LinkState{})
		r.connect()
		start := guestproto.Start{Line: strings.Repeat("x", 2<<20)}
		for !guestproto.Fits(&start) {
			start.Line = start.Line[1:]
		}
		must(t, r.Start(t.Context(), Command{ID: "large"}, start))
		r.start("next")
		r.wantAgentReceived(0, &guestproto.Start{Handle: 129, Line: "next", Stdin: true, Recorded: 128})
		c, _ := r.FirstEnded()
		wantCode(t, c.Refusal, api.CodeInvalidRequest)
		wantEqual(t, "ends", r.ends.Load(), 1)
	})
}

func TestSignalAndResizeNameTheirCommand(t *testing.T) {
	withHarness(t, []string{"a", "b"}, func(t *testing.T, r *harness) {
		must(t, r.Signal(t.Context(), "b", 15))
		must(t, r.Resize(t.Context(), "a", api.TerminalSize{Rows: 24, Cols: 80}))
		r.wantAgentReceived(2, &guestproto.Signal{Handle: 2, Number: 15}, &guestproto.Resize{Handle: 1, Rows: 24, Cols: 80})
	})
}

func TestNonsenseEndsTheSession(t *testing.T) {
	for name, m := range map[string]guestproto.Message{
		"unknown command":  &guestproto.Exited{Handle: 2},
		"no command":       &guestproto.Started{},
		"unknown printer":  &guestproto.Output{Handle: 2, Data: []byte("x")},
		"empty output":     &guestproto.Output{Handle: 1},
		"too much output":  &guestproto.Output{Handle: 1, Data: make([]byte, guestproto.MaxData+1)},
		"a host's message": &guestproto.Signal{Handle: 1},
	} {
		t.Run(name, func(t *testing.T) {
			withHarness(t, one, func(t *testing.T, r *harness) {
				awaited := background(func() error { return r.Await(t.Context(), "a", (*Command).Ended) })
				r.agentSends(m)
				wantIs(t, <-r.served, guestproto.ErrViolation)
				wantIs(t, <-awaited, ErrClosed)
				wantEqual(t, "frames and ends", int64(r.log.Head())+r.ends.Load(), 0)
			})
		})
	}
}

func TestFailedDialClosesTheSession(t *testing.T) {
	s, gone := New(NewState(), nil, nil), errors.New("gone")
	wantIs(t, s.Serve(t.Context(), func(context.Context) (io.ReadWriteCloser, error) { return nil, gone }), gone)
	wantIs(t, s.Start(t.Context(), Command{}, guestproto.Start{}), ErrClosed)
}

func TestAwait(t *testing.T) {
	withHarness(t, one, func(t *testing.T, r *harness) {
		ctx, cancel := context.WithCancel(t.Context())
		started := background(func() error { return r.Await(t.Context(), "a", func(c *Command) bool { return c.Started }) })
		ended := background(func() error { return r.Await(t.Context(), "a", (*Command).Ended) })
		impatient := background(func() error { return r.Await(ctx, "a", (*Command).Ended) })
		cancel()
		wantIs(t, <-impatient, context.Canceled)
		wantWaiting(t, "Await", started)
		r.agentSends(&guestproto.Started{Handle: 1})
		must(t, <-started)
		wantWaiting(t, "Await", ended)
		r.Forget("a")
		must(t, <-ended)
	})
}

var lastWords = []guestproto.Message{&guestproto.Output{Handle: 1, Data: []byte("bye")}, &guestproto.Exited{Handle: 1}}

func (r *harness) wantLastWords(taken bool) {
	r.t.Helper()
	synctest.Wait()
	var frames []frame
	var ends int64
	if taken {
		frames, ends = []frame{{"a", api.Stdout, "bye"}}, 1
	}
	wantEqual(r.t, "the log", r.log.all(), frames)
	wantEqual(r.t, "ends", r.ends.Load(), ends)
}

// What was read and held up is in no commit, so a fork must be told it again.
func TestHeldUpMessagesTakeEffectLaterAndInAFork(t *testing.T) {
	for name, holdUp := range map[string]func(*harness) (release func()){
		"frozen": func(r *harness) func() { return r.Freeze() },
		"full log": func(r *harness) func() {
			r.log.full <- struct{}{}
			return func() { <-r.log.full }
		},
	} {
		t.Run(name, func(t *testing.T) {
			withHarness(t, one, func(_ *testing.T, r *harness) {
				release := holdUp(r)
				r.agentSends(lastWords...)
				r.wantLastWords(false)
				fork := r.fork()
				fork.connect()
				fork.wantLastWords(true)
				release()
				r.wantLastWords(true)
			})
		})
	}
}

func TestCallsDuringTheLastCommitAreNotSent(t *testing.T) {
	withHarness(t, one, func(t *testing.T, r *harness) {
		r.Freeze()
		r.agentSends(lastWords...)
		signal := background(func() error { return r.Signal(t.Context(), "a", 9) })
		wantWaiting(t, "Signal", signal)
		r.stop()
		wantIs(t, <-signal, ErrClosed)
		wantIs(t, <-r.served, context.Canceled)
		fork := r.fork()
		fork.connect()
		fork.wantAgentReceived(1)
	})
}

func TestForkWaitsForTheAnswerToItsOwnIdentify(t *testing.T) {
	withHarness(t, nil, func(t *testing.T, r *harness) {
		identified := background(func() error { return r.Identify(t.Context(), "fork", false) })
		m := r.agentReceived.all()[0].(*guestproto.Identify)
		if m.Hostname != "fork" || m.UnixNanos != time.Now().UnixNano() || len(m.Seed) != 32 || [32]byte(m.Seed) == [32]byte{} {
			t.Fatalf("the agent heard %+v", m)
		}
		r.agentSends(&guestproto.Ready{UnixNanos: m.UnixNanos - 1})
		wantWaiting(t, "Identify", identified)
		r.agentSends(&guestproto.Ready{UnixNanos: m.UnixNanos})
		must(t, <-identified)
		r.wantAgentReceived(1)
	})
}

func TestSlowIdentifySetsTheClockAgain(t *testing.T) {
	withHarness(t, nil, func(t *testing.T, r *harness) {
		sent := time.Now()
		identified := background(func() error { return r.Identify(t.Context(), "fork", false) })
		now := <-time.After(2 * maxIdentifyDelay) // on the bubble's clock
		r.agentSends(&guestproto.Ready{UnixNanos: sent.UnixNano()})
		must(t, <-identified)
		r.wantAgentReceived(1, &guestproto.SetClock{UnixNanos: now.UnixNano()})
	})
}
