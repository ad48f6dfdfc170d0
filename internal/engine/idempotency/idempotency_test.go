package idempotency

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

func TestARetryJoinsTheCallThatItsCallerLeft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "catalog.db")
	synctest.Test(t, func(t *testing.T) {
		c, err := catalog.OpenSQLite(t.Context(), path, seal.NewKey())
		faulttest.Must(t, err)
		defer c.Close()
		rows, err := c.Org(t.Context(), "org")
		faulttest.Must(t, err)
		keys := NewKeys(rows, nil)
		var callers sync.WaitGroup
		defer callers.Wait()
		started := 0
		// call takes a minute. Its caller goes away after stays, for a reason.
		call := func(key string, stays time.Duration, why error, want int, wantErr error) {
			ctx, cancel := context.WithTimeoutCause(t.Context(), stays, why)
			defer cancel()
			got, err := Once(ctx, keys, Call{Key: key}, func(ctx context.Context) (int, error) {
				started++
				select {
				case <-time.After(time.Minute):
					return started, nil
				case <-ctx.Done():
					return 0, context.Cause(ctx)
				}
			})
			if got != want || !errors.Is(err, wantErr) {
				t.Errorf("%s: got %d, %v; want %d, %v", key, got, err, want, wantErr)
			}
		}

		callers.Go(func() { call("joined", time.Second, nil, 1, nil) })
		time.Sleep(grace)
		_, err = Once(t.Context(), keys, Call{Key: "joined", Digest: []byte("other")}, func(context.Context) (int, error) { return 0, nil })
		faulttest.WantRefusal(t, err, api.CodeKeyConflict, "joined")
		call("joined", time.Hour, nil, 1, nil)
		call("joined", time.Hour, nil, 1, nil)

		call("left", time.Second, nil, 0, context.Canceled)
		call("left", time.Second, fault.ErrStopping, 0, fault.ErrStopping)
		call("left", time.Hour, nil, 4, nil)
	})
}
