package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// An org is removed in three steps, and only the first holds Engine.admin:
//
//  1. The catalog marks it, in the transaction that finds it empty, and each host shuts it.
//  2. Its calls end, and its VMs are killed.
//  3. Its files are erased, and then its rows, which frees its name.
//
// If the last step fails, the mark stays. Then the next removal or creation of that name
// takes the step again, as does the next start or, in a fleet, the hourly job.

// drainPatience is how long a removal waits for the other hosts to end the org's calls.
const drainPatience = 30 * time.Second

// drainMethod returns once a host runs nothing for the removed org that it names.
const drainMethod peer.Method[string, none] = "drain-org"

// removals is the orgs that were shut, and are not yet gone.
type removals struct {
	closers sync.WaitGroup // grows under Engine.admin
	closing sync.Map       // by org, a chan struct{} that is closed once its calls and VMs have ended
	erasing gates          // by org
}

// RemoveOrg destroys an org, with all that it stores. Without force, it must have
// no living branch and no tag.
func (e *Engine) RemoveOrg(ctx context.Context, id string, force bool) error {
	id = plainOrg(id)
	if id == api.DefaultOrg {
		return invalid("the org %s cannot be removed", id).WithHint("Revoke its keys instead.")
	}
	refusal := e.administer(id, func(o *Org) error {
		if err := o.catalog.MarkRemoved(ctx, force); err != nil {
			return err
		}
		e.shut(o)
		return nil
	})
	if refusal != nil && (api.CodeOf(refusal) != api.CodeNotFound || CheckOrg(id) != nil) {
		return refusal
	}
	marked, err := e.finishRemoval(context.WithoutCancel(ctx), id) // which may be an earlier call's
	if err != nil || marked {
		return err
	}
	return refusal
}

// shut refuses new calls to an org on this host, and starts to end its running calls and its
// machines. The caller holds admin, which those calls may need, so shut does not wait for them.
func (e *Engine) shut(o *Org) {
	e.mu.Lock()
	delete(e.orgs, o.ID())
	e.expel(func(k api.Key) bool { return k.Org == o.ID() })
	e.mu.Unlock()
	closed := make(chan struct{})
	e.removals.closing.Store(o.ID(), closed)
	e.removals.closers.Go(func() {
		defer close(closed)
		defer e.removals.closing.CompareAndDelete(o.ID(), closed)
		if err := o.close(errBadKey); err != nil {
			o.logger.Error("cannot close a removed org", "error", err)
		}
	})
}

// awaitClosed returns once this host runs nothing for an org that it has shut.
func (e *Engine) awaitClosed(ctx context.Context, id string) error {
	closed, closing := e.removals.closing.Load(id)
	if !closing {
		return nil
	}
	select {
	case <-closed.(chan struct{}):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (e *Engine) serveDrain(ctx context.Context, id string) (none, error) {
	if err := e.refresh(ctx); err != nil {
		return none{}, err
	}
	return none{}, e.awaitClosed(ctx, id)
}

// finishRemoval erases the org with a name if it is marked as removed, and reports whether it was.
func (e *Engine) finishRemoval(ctx context.Context, id string) (marked bool, err error) {
	defer e.removals.erasing.enter(id)()
	var rows *catalog.Org
	err = e.Administer(func() error { // so that this host has shut an org that it has just marked
		found, err := e.cfg.Catalog.FindOrg(ctx, id)
		if err != nil {
			return ignoreMissing(err)
		}
		t, err := readTerms(ctx, found)
		if err != nil || !t.Removed {
			return err
		}
		if o := e.orgs[id]; o != nil && !e.closed { // another host has marked it
			e.shut(o)
		}
		rows = found
		return nil
	})
	if rows == nil {
		return false, err
	}
	if e.fleet != nil {
		asking, cancel := context.WithTimeout(ctx, drainPatience)
		defer cancel()
		_, _ = AskOthers(asking, e, drainMethod, id) // one that does not answer can add no branch, and shuts it at its next heartbeat
	}
	if err := e.awaitClosed(ctx, id); err != nil {
		return true, err
	}
	return true, e.erase(ctx, rows)
}

// finishRemovals erases the orgs whose removal failed, or was left halfway by a lost host.
func (e *Engine) finishRemovals(ctx context.Context) error {
	all, err := e.cfg.Catalog.Orgs(ctx)
	for _, rows := range all {
		_, failure := e.finishRemoval(ctx, rows.ID)
		err = errors.Join(err, failure)
	}
	return err
}

// erase deletes the files of an org that is marked as removed, and then its rows.
func (e *Engine) erase(ctx context.Context, rows *catalog.Org) (err error) {
	if e.fleet != nil {
		err = e.eraseShared(ctx, rows)
	} else {
		err = e.eraseOwn(ctx, rows)
	}
	if err == nil || errors.Is(err, catalog.ErrOrgRemoved) { // another host was first
		return nil
	}
	failure := Explain(err)
	failure.Message = fmt.Sprintf("the org %s is removed, but not all of it is erased: %v", rows.ID, err)
	return failure.WithHint("Mend that, and run `ramet org rm %s` again. No new org can have its name until then.", rows.ID)
}

func (e *Engine) eraseOwn(ctx context.Context, rows *catalog.Org) error {
	if err := os.RemoveAll(filepath.Join(e.cfg.Dir, rows.ID)); err != nil {
		return err
	}
	// Files that came back after a power loss, without their rows, would have the home refused.
	if err := (vfs.OS{}).SyncDir(e.cfg.Dir); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return rows.Delete(ctx)
}

// eraseShared holds the org's lock, which cannot be had once its rows are deleted. So no
// other host frees the name meanwhile, and the files are never those of a later org.
func (e *Engine) eraseShared(ctx context.Context, rows *catalog.Org) (err error) {
	for {
		holder, err := rows.Lock(ctx, collectLock)
		if err != nil {
			return err
		}
		if holder == rows.Epoch() {
			break
		}
		if e.Stopping() { // the holder may be a lost host, whose lease nobody is left to end
			return ErrStopping
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	err = e.fleet.Bucket.RemoveAll(ctx, SharedFolder(rows.ID))
	if err == nil {
		err = rows.Delete(ctx) // with the lock
	}
	if err != nil {
		e.unlock(ctx, rows, collectLock)
	}
	return err
}
