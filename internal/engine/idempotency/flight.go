package idempotency

import (
	"bytes"
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// flight is a call with a key that is under way. Its work outlasts a caller who only went away, for
// long enough that a retry can join it.
type flight struct {
	keys *Keys
	call Call
	done chan struct{} // Closed when the call has ended.

	// Only the call's own work uses these.
	receipt           catalog.Receipt
	writtenWithEffect bool // The effect has taken the receipt into its own transaction.

	// Keys.mu guards these.
	callers   int
	abandon   *time.Timer   // Runs while there is no caller, and then cancels the work.
	hasCaller chan struct{} // Holds a token while there is a caller.
}

type flightKey struct{}

// flightOf returns nil for a call without a key.
func flightOf(ctx context.Context) *flight {
	f, _ := ctx.Value(flightKey{}).(*flight)
	return f
}

// startFlight waits until no other call has the key, and returns the context for the call's work.
// The caller must call finish.
func (k *Keys) startFlight(ctx context.Context, call Call) (work context.Context, f *flight, finish func(), err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.awaitOthers(ctx, call); err != nil {
		return nil, nil, nil, err
	}
	f = &flight{
		keys:      k,
		call:      call,
		done:      make(chan struct{}),
		receipt:   catalog.Receipt{Key: call.Key, Digest: call.Digest},
		hasCaller: make(chan struct{}, 1),
	}
	work, cancel := context.WithCancelCause(context.WithValue(context.WithoutCancel(ctx), flightKey{}, f))
	f.abandon = time.AfterFunc(grace, func() { cancel(nil) })
	f.addCallers(1)
	k.flights[call.Key] = f
	stopWatching := context.AfterFunc(ctx, func() {
		// A cause with a code means that the daemon sent the caller away, so no retry is awaited.
		if cause := context.Cause(ctx); api.CodeOf(cause) != "" {
			cancel(cause)
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		f.addCallers(-1)
	})
	return work, f, func() {
		stopWatching()
		cancel(nil)
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.flights, call.Key)
		close(f.done)
	}, nil
}

// awaitOthers waits for the calls under way that have the same key, and counts as their caller
// meanwhile. The caller holds mu, which is released during the wait.
func (k *Keys) awaitOthers(ctx context.Context, call Call) error {
	for k.flights[call.Key] != nil {
		other := k.flights[call.Key]
		if !bytes.Equal(other.call.Digest, call.Digest) {
			return Conflict(call.Key)
		}
		other.addCallers(1)
		k.mu.Unlock()
		select {
		case <-other.done:
		case <-ctx.Done():
		}
		k.mu.Lock()
		other.addCallers(-1)
		if err := context.Cause(ctx); err != nil {
			return err
		}
	}
	return nil
}

// addCallers changes the number of callers. The caller holds Keys.mu.
func (f *flight) addCallers(n int) {
	select {
	case <-f.hasCaller:
	default:
	}
	f.callers += n
	if f.callers == 0 {
		f.abandon.Reset(grace)
		return
	}
	f.abandon.Stop()
	f.hasCaller <- struct{}{}
}

// Receipt returns the receipt of the context's call, or nil if the call has no key. The caller must
// fill it in, and write it in the same transaction as the call's effect.
func Receipt(ctx context.Context) *catalog.Receipt {
	f := flightOf(ctx)
	if f == nil {
		return nil
	}
	f.writtenWithEffect = true
	return &f.receipt
}

// WithCall returns a context that ends with work, and has the key of call. The call must wait for
// the work, or a retry might not find the receipt.
func WithCall(work, call context.Context) context.Context {
	return context.WithValue(work, flightKey{}, flightOf(call))
}

// WithoutKey returns a context for a side effect that the call's receipt is not to describe.
func WithoutKey(ctx context.Context) context.Context { return WithCall(ctx, context.Background()) }

// Spend makes the call's key durable before the call starts commands, so that no retry runs them again.
func Spend(ctx context.Context) error {
	f := flightOf(ctx)
	if f == nil {
		return nil
	}
	f.receipt.Failure = api.Errorf(api.CodeInterrupted, "the call with the key %q was cut short after its commands had started", f.call.Key).
		WithHint("Look at the branch, and use a new key to run them again.")
	return f.keys.catalog.AddReceipt(ctx, &f.receipt)
}

// FinishUpload reads the rest of the call's upload, and puts its digest in the receipt.
func FinishUpload(ctx context.Context) (err error) {
	if f := flightOf(ctx); f != nil && f.call.Content != nil && f.receipt.Content == nil {
		f.receipt.Content, err = f.call.Content()
	}
	return err
}

// AwaitCaller fails if the call has lost its caller, and no retry comes in time. A call may use it
// once, just before an effect that nobody else would learn of.
func AwaitCaller(ctx context.Context) error {
	f := flightOf(ctx)
	if f == nil {
		return nil
	}
	select {
	case <-f.hasCaller:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
