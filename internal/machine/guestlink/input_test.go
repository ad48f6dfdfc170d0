package guestlink

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

const window = guestproto.InputWindow

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}

// write starts a Write to "a", whose count is good once it has ended.
func (r *harness) write(offset int64, data []byte) (n *int, done <-chan error) {
	n = new(int)
	return n, background(func() (err error) {
		*n, err = r.Write(r.t.Context(), "a", offset, data)
		return err
	})
}

func TestInputOffsets(t *testing.T) {
	withHarness(t, one, func(t *testing.T, r *harness) {
		write := func(offset int64, data string) error {
			_, err := r.Write(t.Context(), "a", offset, []byte(data))
			return err
		}
		must(t, write(0, "abc"))
		must(t, write(0, "ab"))
		must(t, write(2, "cde"))
		wantCode(t, write(6, "g"), api.CodeInvalidRequest)
		must(t, write(Append, "f"))
		must(t, r.CloseInput(t.Context(), "a"))
		must(t, r.CloseInput(t.Context(), "a"))
		must(t, write(3, "def"))
		wantCode(t, write(3, "defg"), api.CodeInvalidRequest)
		r.wantAgentReceived(1,
			&guestproto.Input{Handle: 1, Data: []byte("abc")}, &guestproto.Input{Handle: 1, Data: []byte("de")},
			&guestproto.Input{Handle: 1, Data: []byte("f")}, &guestproto.Input{Handle: 1, EOF: true})
	})
}

func TestInputKeepsWithinTheWindow(t *testing.T) {
	withHarness(t, one, func(t *testing.T, r *harness) {
		data := randomBytes(3*window + 100)
		_, done := r.write(0, data[:1])
		must(t, <-done)
		_, done = r.write(Append, data[1:])
		for _, step := range []struct {
			taken int64
			sent  int
		}{
			{0, window},
			{1000, window + 1000},
			{math.MinInt64, window + 1000},
			{math.MaxInt64, 2*window + 1000}, // no more than was sent can have been taken
		} {
			r.agentSends(&guestproto.InputTaken{Handle: 1, Total: step.taken})
			wantEqual(t, "bytes sent", len(r.input()), step.sent)
			wantWaiting(t, "Write", done)
		}
		r.agentSends(&guestproto.InputTaken{Handle: 1, Total: 2 * window})
		r.agentSends(&guestproto.InputTaken{Handle: 1, Total: 3 * window})
		must(t, <-done)
		wantEqual(t, "the input", r.input(), data)
		for _, m := range r.agentReceived.all()[1:] {
			if n := len(m.(*guestproto.Input).Data); n > guestproto.MaxData {
				t.Fatalf("%d bytes are in one message", n)
			}
		}
	})
}

func TestWaitingWriteEndsWithItsCommandOrItsInput(t *testing.T) {
	for code, end := range map[api.Code]func(*harness){
		api.CodeExecEnded:      func(r *harness) { r.agentSends(&guestproto.Exited{Handle: 1}) },
		api.CodeInvalidRequest: func(r *harness) { must(r.t, r.CloseInput(r.t.Context(), "a")) },
	} {
		withHarness(t, one, func(t *testing.T, r *harness) {
			n, done := r.write(Append, randomBytes(window+1))
			end(r)
			wantCode(t, <-done, code)
			wantEqual(t, "bytes dealt with", *n, window)
		})
	}
}

func TestWriteCarriesOnAfterASleep(t *testing.T) {
	for _, offset := range []int64{0, Append} {
		withHarness(t, one, func(t *testing.T, r *harness) {
			data := randomBytes(window + 1000)
			r.connectFor(window/2, math.MaxInt)
			n, done := r.write(offset, data)
			r.Freeze()
			woken := r.fork()
			r.stop()
			wantIs(t, <-done, ErrClosed)

			rest := data
			if offset == Append {
				rest = data[*n:]
			}
			woken.connect()
			_, done = woken.write(offset, rest)
			woken.agentSends(&guestproto.InputTaken{Handle: 1, Total: window / 2})
			must(t, <-done)
			wantEqual(t, "the input", woken.input(), data)
		})
	}
}
