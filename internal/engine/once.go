package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// docs/api.md states these.
const (
	keyLife = 24 * time.Hour
	// grace is how long a call goes on without a caller, so that a retry finds it under way.
	grace            = 5 * time.Second
	volatileReceipts = 16384
)

// Call is a request that is to take effect once.
type Call struct {
	Key    string // empty for one that may take effect again
	Digest []byte // of all that it asks, but an upload
	// Content, unless it is nil, reads the upload to its end and returns its digest.
	Content func() ([]byte, error)
	// Volatile is for an effect that a crash undoes. Its receipt stays in memory.
	Volatile bool
}

// flights are the keyed calls under way in an org.
type flights struct {
	mu       sync.Mutex
	byKey    map[string]*flight
	volatile *simplelru.LRU[string, catalog.Receipt]
}

// flight is one of them. An effect that is one transaction puts the receipt in that.
type flight struct {
	Call
	done    chan struct{}
	callers int           // guarded by flights.mu
	abandon *time.Timer   // runs while there is no caller
	wanted  chan struct{} // holds a token while there is one
	receipt catalog.Receipt
	filed   bool // the catalog has the receipt, if the call succeeds
}

type flightKey struct{}

// receiptFor returns the receipt of a context's call, which the caller fills in
// and writes with its effect. It is nil for a call without a key.
func receiptFor(ctx context.Context, fill func(*catalog.Receipt)) *catalog.Receipt {
	f, _ := ctx.Value(flightKey{}).(*flight)
	if f == nil {
		return nil
	}
	fill(&f.receipt)
	f.filed = true
	return &f.receipt
}

// withReceipt returns an action's context that is also that of a caller's call.
// That call must wait for the action, or a retry might not find the receipt.
func withReceipt(action, call context.Context) context.Context {
	return context.WithValue(action, flightKey{}, call.Value(flightKey{}))
}

// spendKey makes a call's key durable before it runs commands, so that no retry runs them again.
func (o *Org) spendKey(ctx context.Context) error {
	f, _ := ctx.Value(flightKey{}).(*flight)
	if f == nil {
		return nil
	}
	f.receipt.Failure = api.Errorf(api.CodeInterrupted, "the call with the key %q was cut short after its commands had started", f.Key).
		WithHint("Look at the branch, and use a new key to run them again.")
	return o.catalog.AddReceipt(ctx, &f.receipt)
}

// finishUpload notes in a call's receipt what it uploaded.
func finishUpload(ctx context.Context) (err error) {
	if f, _ := ctx.Value(flightKey{}).(*flight); f != nil && f.Content != nil && f.receipt.Content == nil {
		f.receipt.Content, err = f.Content()
	}
	return err
}

func checkKey(key string) error {
	if len(key) > maxKeyBytes || !printable(key) {
		return invalid("%.200q cannot be an idempotency key", key).WithHint("Use up to %d bytes of printable text.", maxKeyBytes)
	}
	return nil
}

func keyConflict(key string) error {
	return api.Errorf(api.CodeKeyConflict, "the key %q was used for another request", key).WithHint("Use a new key for each different request.")
}

// Once calls do, unless a call with the same key has succeeded: then it returns
// what that did. A call that fails leaves its key unused, unless it has spent it.
func Once[T any](ctx context.Context, o *Org, call Call, do func(context.Context) (T, error)) (reply T, err error) {
	if call.Key == "" {
		return do(ctx)
	}
	if err := checkKey(call.Key); err != nil {
		return reply, err
	}
	ctx, f, land, err := o.flights.start(ctx, call)
	if err != nil {
		return reply, err
	}
	defer land()
	switch earlier, err := o.findReceipt(ctx, call.Key); {
	case err == nil:
		err = o.repeat(ctx, call, earlier, &reply)
		return reply, err
	case !errors.Is(err, catalog.ErrNotFound):
		return reply, err
	}
	if reply, err = do(ctx); err != nil && f.receipt.Failure != nil && ctx.Err() == nil {
		f.receipt.Failure = Explain(err)
		_ = o.catalog.AddReceipt(ctx, &f.receipt) // or a retry is told that it was interrupted
	}
	if err != nil || f.filed {
		return reply, err
	}
	f.receipt.Failure = nil
	f.receipt.Reply, _ = json.Marshal(reply) // it is about to be sent so
	if !call.Volatile && finishUpload(ctx) == nil && o.catalog.AddReceipt(context.WithoutCancel(ctx), &f.receipt) == nil {
		return reply, nil
	}
	o.flights.mu.Lock()
	defer o.flights.mu.Unlock()
	o.flights.volatile.Add(call.Key, f.receipt) // also for a full disk, which must not fail a release
	return reply, nil
}

// start waits until no other call has the key. The context that it returns
// outlasts a caller who only went away.
func (fs *flights) start(ctx context.Context, call Call) (_ context.Context, f *flight, land func(), err error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byKey == nil {
		fs.byKey = map[string]*flight{}
		fs.volatile, _ = simplelru.NewLRU[string, catalog.Receipt](volatileReceipts, nil) // fails only for a size of 0
	}
	for other := fs.byKey[call.Key]; other != nil; other = fs.byKey[call.Key] {
		if !bytes.Equal(other.Digest, call.Digest) {
			return nil, nil, nil, keyConflict(call.Key)
		}
		other.addCallers(1)
		fs.mu.Unlock()
		select {
		case <-other.done:
		case <-ctx.Done():
		}
		fs.mu.Lock()
		if other.addCallers(-1); ctx.Err() != nil {
			return nil, nil, nil, context.Cause(ctx)
		}
	}
	f = &flight{Call: call, done: make(chan struct{}), wanted: make(chan struct{}, 1), receipt: catalog.Receipt{Key: call.Key, Digest: call.Digest}}
	work, cancel := context.WithCancelCause(context.WithValue(context.WithoutCancel(ctx), flightKey{}, f))
	fs.byKey[call.Key], f.abandon = f, time.AfterFunc(grace, func() { cancel(nil) })
	f.addCallers(1)
	stop := context.AfterFunc(ctx, func() {
		if why := context.Cause(ctx); api.CodeOf(why) != "" { // the daemon sent the caller away
			cancel(why)
		}
		fs.mu.Lock()
		defer fs.mu.Unlock()
		f.addCallers(-1)
	})
	return work, f, func() {
		stop()
		cancel(nil)
		fs.mu.Lock()
		defer fs.mu.Unlock()
		delete(fs.byKey, call.Key)
		close(f.done)
	}, nil
}

func (f *flight) addCallers(n int) {
	select {
	case <-f.wanted:
	default:
	}
	if f.callers += n; f.callers == 0 {
		f.abandon.Reset(grace)
	} else {
		f.abandon.Stop()
		f.wanted <- struct{}{}
	}
}

// awaitCaller fails if a context's call has lost its caller, and no retry comes.
func awaitCaller(ctx context.Context) error {
	if f, _ := ctx.Value(flightKey{}).(*flight); f != nil {
		select {
		case <-f.wanted:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (o *Org) findReceipt(ctx context.Context, key string) (catalog.Receipt, error) {
	o.flights.mu.Lock()
	receipt, found := o.flights.volatile.Get(key)
	o.flights.mu.Unlock()
	if found {
		return receipt, nil
	}
	receipt, err := o.catalog.Receipt(ctx, key)
	if len(receipt.Branches) == 0 || o.fleet == nil {
		return receipt, err
	}
	for _, id := range receipt.Branches { // which frees the key of a call whose host was lost halfway
		if err := o.adoptBranch(ctx, id); err != nil && !errors.Is(err, catalog.ErrNotOwner) {
			return receipt, err
		}
	}
	return o.catalog.Receipt(ctx, key)
}

// repeat sets reply to what an earlier call gave. Branches are in their present state.
func (o *Org) repeat(ctx context.Context, call Call, earlier catalog.Receipt, reply any) (err error) {
	var content []byte
	if call.Content != nil {
		if content, err = call.Content(); err != nil {
			return err
		}
	}
	if !bytes.Equal(earlier.Digest, call.Digest) || !bytes.Equal(earlier.Content, content) {
		return keyConflict(call.Key)
	}
	if earlier.Failure != nil {
		return earlier.Failure
	}
	if earlier.Reply != nil {
		return json.Unmarshal(earlier.Reply, reply)
	}
	branches := make([]api.Branch, len(earlier.Branches))
	for i, id := range earlier.Branches {
		if branches[i], err = o.Branch(ctx, id); api.CodeOf(err) == api.CodeNotFound {
			return released(id)
		} else if err != nil {
			return err
		}
	}
	switch reply := reply.(type) {
	case *api.Branch:
		*reply = branches[0]
	case *api.BranchList:
		reply.Items = branches
	case *api.Commit:
		c, err := o.catalog.Commit(ctx, earlier.Commit)
		*reply = o.commitView(c, nil)
		return explainNaming(err, "", earlier.Commit)
	}
	return nil
}
