package admission

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/caller"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

// pacedClient takes each write after a pause, and fails once its call has ended.
type pacedClient struct {
	ctx   context.Context
	pause time.Duration
}

func (c pacedClient) Write(p []byte) (int, error) {
	select {
	case <-time.After(c.pause):
		return len(p), nil
	case <-c.ctx.Done():
		return 0, c.ctx.Err()
	}
}

// startDownload takes a slot, and writes to a client until the call is cut off or the test ends. It
// returns the call's context.
func startDownload(t *testing.T, slots *Slots, bytes int, every time.Duration) context.Context {
	ctx, cutOff := context.WithCancelCause(t.Context())
	slot, err := slots.Take(caller.With(ctx, api.Key{}, cutOff))
	faulttest.Must(t, err)
	go func() {
		defer slot.Release()
		to := slot.Writer(pacedClient{ctx: ctx, pause: every})
		for {
			if _, err := to.Write(make([]byte, bytes)); err != nil {
				return
			}
		}
	}()
	return ctx
}

func TestACallThatWorksKeepsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := NewSlots(1)
		working, err := slots.Take(t.Context())
		faulttest.Must(t, err)
		tooLong := errors.New("an hour has passed")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour, tooLong)
		defer cancel()
		if _, err := slots.Take(ctx); !errors.Is(err, tooLong) {
			t.Errorf("a second call: got %v, want it to wait", err)
		}
		working.Release()
		_, err = slots.Take(t.Context())
		faulttest.Must(t, err)
	})
}

func TestACallGivesItsSlotUpAfterASecondOfWaitingForItsClientInAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := NewSlots(1)
		slow := startDownload(t, slots, 1, 300*time.Millisecond)
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := slots.Take(ctx)
		faulttest.Must(t, err)
		if waited := time.Since(start); waited != time.Second {
			t.Errorf("the next call waited for %v", waited)
		}
		faulttest.Must(t, context.Cause(slow))
	})
}

func TestAFullSlowLaneCutsOffItsSlowestClientOnlyForAnotherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slowest = 3
		slots := NewSlots(1)
		var calls []context.Context
		for i := range maxSlow + 1 {
			bytes := 1000
			if i == slowest {
				bytes = 10
			}
			// The odd pause keeps a client's write from ending at the moment when the lane is examined.
			calls = append(calls, startDownload(t, slots, bytes, 7001*time.Millisecond))
		}
		time.Sleep(time.Minute)
		for _, call := range calls {
			faulttest.Must(t, context.Cause(call))
		}

		_, err := slots.Take(t.Context())
		faulttest.Must(t, err)
		for i, call := range calls {
			if i == slowest {
				faulttest.WantRefusal(t, context.Cause(call), api.CodeRateLimited, "slowest")
			} else {
				faulttest.Must(t, context.Cause(call))
			}
		}
	})
}
