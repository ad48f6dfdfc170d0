package runner

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// expiries releases this host's branches when their time comes. It is an Observer.
type expiries struct {
	runner *Runner
	// added holds a token once a time was set that run does not know of.
	added chan struct{}

	mu       sync.Mutex
	byBranch map[string]time.Time
}

func newExpiries(r *Runner) *expiries {
	return &expiries{runner: r, added: make(chan struct{}, 1), byBranch: map[string]time.Time{}}
}

func (e *expiries) BranchArrived(row catalog.Branch) { e.BranchChanged(row) }

func (e *expiries) BranchChanged(row catalog.Branch) {
	if row.ExpiresAt.IsZero() || row.State == api.StateReleased {
		e.BranchLeft(row.ID)
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.byBranch[row.ID] = row.ExpiresAt
	select {
	case e.added <- struct{}{}:
	default:
	}
}

func (e *expiries) BranchLeft(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.byBranch, id)
}

// run works until ctx ends.
func (e *expiries) run(ctx context.Context) {
	for {
		// It looks at least once a minute, since the wall clock may jump, and a release may fail.
		wait := time.Minute
		e.mu.Lock()
		times := maps.Clone(e.byBranch)
		e.mu.Unlock()
		for id, at := range times {
			if left := time.Until(at); left > 0 {
				wait = min(wait, left)
			} else if err := e.release(ctx, id); err != nil {
				e.runner.cfg.Log.Error("cannot release an expired branch", "branch", id, "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-e.added:
		case <-time.After(wait):
		}
	}
}

func (e *expiries) release(ctx context.Context, id string) error {
	a, err := e.runner.actorOf(ctx, id)
	if err != nil {
		return err
	}
	defer a.done()
	if at := a.view().row.ExpiresAt; at.IsZero() || time.Until(at) > 0 {
		// The expiry was put off meanwhile.
		return nil
	}
	return a.ask(ctx, branch.Release, nil)
}
