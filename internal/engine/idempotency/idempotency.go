// Package idempotency makes a call that has an idempotency key take effect at most once.
//
// Once runs the call, and stores a receipt under its key. A repeat gets the reply from that receipt,
// or waits if the first call is still under way. An effect that is a single transaction writes the
// receipt inside that transaction, so that no crash can part the two: see Receipt. An effect that
// runs commands spends the key before it starts them: see Spend.
package idempotency

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	// KeyLife is how long a receipt is kept.
	KeyLife = 24 * time.Hour
	// grace is how long a call goes on without a caller, so that a retry finds it under way.
	grace = 5 * time.Second
	// volatileReceipts is how many receipts are kept in memory only.
	volatileReceipts = 16384
)

// Call is a request that is to take effect once.
type Call struct {
	// Key is the idempotency key. A call without one may take effect again.
	Key string
	// Digest covers all that the call asks for, except an upload.
	Digest []byte
	// Content reads the call's upload to its end and returns its digest. It is nil without an upload.
	Content func() ([]byte, error)
	// Volatile marks an effect that a crash undoes. Its receipt stays in memory.
	Volatile bool
}

// Results describes what a receipt names, for the reply to a repeat.
type Results interface {
	// AdoptBranch recovers a branch whose host was lost. If the call that made the branch was cut
	// short, that removes the branch and the call's receipt.
	AdoptBranch(ctx context.Context, id string) error
	Branch(ctx context.Context, id string) (api.Branch, error)
	Commit(ctx context.Context, id string) (api.Commit, error)
}

// Keys is one org's idempotency keys. It is safe for concurrent use.
type Keys struct {
	catalog *catalog.Org
	results Results

	// mu guards the fields below, and the callers of every flight.
	mu       sync.Mutex
	flights  map[string]*flight // The calls under way, by key.
	volatile *simplelru.LRU[string, catalog.Receipt]
}

// NewKeys returns the Keys whose receipts are in an org's catalog.
func NewKeys(rows *catalog.Org, results Results) *Keys {
	// NewLRU fails only for a size of 0.
	volatile, _ := simplelru.NewLRU[string, catalog.Receipt](volatileReceipts, nil)
	return &Keys{catalog: rows, results: results, flights: map[string]*flight{}, volatile: volatile}
}

// Conflict returns the error for a key that was first used for a different request.
func Conflict(key string) error {
	return api.Errorf(api.CodeKeyConflict, "the key %q was used for another request", key).
		WithHint("Use a new key for each different request.")
}

// Once calls do, unless a call with the same key has succeeded, in which case it returns that
// call's reply. A call that fails leaves its key unused, unless it has spent the key.
func Once[T any](ctx context.Context, keys *Keys, call Call, do func(context.Context) (T, error)) (reply T, err error) {
	if call.Key == "" {
		return do(ctx)
	}
	if err := validate.IdempotencyKey(call.Key); err != nil {
		return reply, err
	}
	ctx, f, finish, err := keys.startFlight(ctx, call)
	if err != nil {
		return reply, err
	}
	defer finish()

	earlier, err := keys.findReceipt(ctx, call.Key)
	if err == nil {
		err = keys.repeat(ctx, call, earlier, &reply)
		return reply, err
	}
	if !errors.Is(err, catalog.ErrNotFound) {
		return reply, err
	}

	reply, err = do(ctx)
	if err != nil {
		keys.storeFailure(ctx, f, err)
	} else if !f.writtenWithEffect {
		keys.storeReply(ctx, f, reply)
	}
	return reply, err
}

// storeFailure records why a call that had spent its key failed. If that cannot be done, a retry is
// told that the call was interrupted.
func (k *Keys) storeFailure(ctx context.Context, f *flight, cause error) {
	spent := f.receipt.Failure != nil
	if spent && ctx.Err() == nil {
		f.receipt.Failure = fault.Explain(cause)
		_ = k.catalog.AddReceipt(ctx, &f.receipt)
	}
}

// storeReply records the reply of a call that has succeeded. If the catalog refuses the receipt, it
// is kept in memory, since a full disk must not make a release fail.
func (k *Keys) storeReply(ctx context.Context, f *flight, reply any) {
	f.receipt.Failure = nil
	// Every reply can be encoded, since it is about to be sent as JSON.
	f.receipt.Reply, _ = json.Marshal(reply)
	if !f.call.Volatile && FinishUpload(ctx) == nil && k.catalog.AddReceipt(context.WithoutCancel(ctx), &f.receipt) == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.volatile.Add(f.call.Key, f.receipt)
}

// findReceipt returns catalog.ErrNotFound for a key that is unused.
func (k *Keys) findReceipt(ctx context.Context, key string) (catalog.Receipt, error) {
	k.mu.Lock()
	receipt, found := k.volatile.Get(key)
	k.mu.Unlock()
	if found {
		return receipt, nil
	}
	receipt, err := k.catalog.Receipt(ctx, key)
	if err != nil || len(receipt.Branches) == 0 {
		return receipt, err
	}
	// The receipt of a call that was cut short is void, and adopting its branches removes it.
	for _, id := range receipt.Branches {
		if err := k.results.AdoptBranch(ctx, id); err != nil && !errors.Is(err, catalog.ErrNotOwner) {
			return receipt, err
		}
	}
	return k.catalog.Receipt(ctx, key)
}

// repeat sets reply to what an earlier call gave, except that branches are in their present state.
func (k *Keys) repeat(ctx context.Context, call Call, earlier catalog.Receipt, reply any) (err error) {
	var content []byte
	if call.Content != nil {
		if content, err = call.Content(); err != nil {
			return err
		}
	}
	switch {
	case !bytes.Equal(earlier.Digest, call.Digest) || !bytes.Equal(earlier.Content, content):
		return Conflict(call.Key)
	case earlier.Failure != nil:
		return earlier.Failure
	case earlier.Reply != nil:
		return json.Unmarshal(earlier.Reply, reply)
	}
	branches, err := k.describeBranches(ctx, earlier.Branches)
	if err != nil {
		return err
	}
	switch reply := reply.(type) {
	case *api.Branch:
		*reply = branches[0]
	case *api.BranchList:
		reply.Items = branches
	case *api.Commit:
		*reply, err = k.results.Commit(ctx, earlier.Commit)
	}
	return err
}

func (k *Keys) describeBranches(ctx context.Context, ids []string) ([]api.Branch, error) {
	branches := make([]api.Branch, len(ids))
	for i, id := range ids {
		b, err := k.results.Branch(ctx, id)
		if api.CodeOf(err) == api.CodeNotFound {
			return nil, fault.Released(id)
		}
		if err != nil {
			return nil, err
		}
		branches[i] = b
	}
	return branches, nil
}
