package guestlink

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// FuzzSession has an agent say anything, in good frames, about two commands and a job.
func FuzzSession(f *testing.F) {
	f.Add([]byte{0, 1, 2, 1, 1, 5, 4, 1, 9, 6, 3, 0, 5, 3, 4, 7, 3, 0}, []byte{4, 0, 0, 0, 23, 1, 5, 5, 1, 0, 0, 0, 22})
	f.Add([]byte{2, 2, 255, 3, 2, 1, 8, 0, 0, 0, 9, 0}, []byte("text"))
	f.Fuzz(func(t *testing.T, script, data []byte) {
		withHarness(t, []string{"a", "b"}, func(t *testing.T, r *harness) {
			job := background(func() error { _, err := r.Unused(t.Context()); return err })
			data = data[:min(len(data), 2*guestproto.MaxData)]
			for ; len(script) >= 3; script = script[3:] {
				handle, n := uint64(script[1]%5), int64(int8(script[2]))<<(script[2]%57)
				r.agentSends([]guestproto.Message{
					&guestproto.Started{Handle: handle, Cwd: string(data)},
					&guestproto.Output{Handle: handle, Data: data, Stderr: n < 0},
					&guestproto.InputTaken{Handle: handle, Total: n},
					&guestproto.Refused{Handle: handle, Detail: string(data)},
					&guestproto.Exited{Handle: handle, Code: n, Signal: n >> 3, Duration: time.Duration(n), Used: n},
					&guestproto.StreamData{Handle: handle, Data: data, EOF: n < 0},
					&guestproto.StreamTaken{Handle: handle, Total: n},
					&guestproto.StreamClose{Handle: handle, Failure: string(data)},
					&guestproto.Ready{UnixNanos: n},
					&guestproto.Signal{Handle: handle},
				}[script[0]%10])
			}
			saved, _, err := r.Capture("")
			must(t, err)
			state, err := ParseState(saved)
			must(t, err)
			wantEqual(t, "commands, each of which ends at most once",
				len(state.Commands) == 2 && r.ends.Load() <= 2 && len(saved) < 16*maxGuestText*6, true)
			r.stop()
			if err := <-r.served; !errors.Is(err, guestproto.ErrViolation) && !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
			wantEqual(t, "the job has ended", len(job), 1)
		})
	})
}

func TestAGuestThatNeverAcknowledgesHoldsUpItsInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := loadHarness(t, NewState(), guestproto.LinkState{})
		r.start("a")
		chunk := make([]byte, guestproto.InputWindow)
		writing := background(func() error {
			for sent := int64(0); sent < 1<<30; {
				if _, err := r.Write(t.Context(), "a", Append, chunk); err != nil {
					return err
				}
				sent += int64(len(chunk))
				// An InputTaken message would have this effect.
				r.update(func() { r.commands[0].InputTaken = sent })
			}
			return io.EOF
		})
		wantWaiting(t, "the writer", writing)
		wantEqual(t, "what the host keeps is bounded", r.commands[0].InputSent < 16<<20, true)
		r.stop()
		wantEqual(t, "at the end", <-writing, ErrClosed)
	})
}

// Each connection that the host takes costs it two messages, which it keeps until they are acknowledged.
func TestAGuestThatNeverAcknowledgesHoldsUpItsConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := loadHarness(t, NewState(), guestproto.LinkState{})
		var announcement bytes.Buffer
		announcer := guestproto.NewJob(&announcement)
		must(t, announcer.Send(&guestproto.Incoming{}))
		must(t, announcer.Flush())
		l := &Listener{session: r.Session, stream: r.Session.streams.Add(0), messages: guestproto.NewJob(&announcement)}
		for r.link.Backlog() == nil {
			r.link.Send(&guestproto.StreamData{Data: make([]byte, guestproto.MaxData)})
		}
		kept := len(r.link.State().Unacked)

		accepting := background(func() error {
			_, _, err := l.Accept(t.Context())
			return err
		})
		wantWaiting(t, "Accept", accepting)
		wantEqual(t, "the messages that the host keeps", len(r.link.State().Unacked), kept)
		l.Close()
		wantIs(t, <-accepting, io.ErrClosedPipe)
	})
}
