package fleet

import (
	"context"
	"path"
	"time"

	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file keeps the orgs that this host has open in step with the other hosts' changes, and erases
// removed orgs.

const (
	// announceLimit is how long a change waits for the other hosts to read it.
	announceLimit = 2 * time.Second
	// orgCloseLimit is how long a removal waits for the other hosts to end the org's calls.
	orgCloseLimit = 30 * time.Second
)

// OrgFolder returns where the bucket has an org's files.
func OrgFolder(org string) string { return path.Join("orgs", org) }

// refresh reads the orgs, their settings and their keys from the catalog.
func (h *Host) refresh(ctx context.Context) error {
	return h.engine.Orgs.Refresh(ctx, func(ctx context.Context, o *engine.Org, rows *catalog.Org) error {
		return h.memberOf(o).files.report(ctx, rows)
	})
}

// enterOrRefresh calls enter. If that fails, the org or the key may be new, so it refreshes and calls it again.
func (h *Host) enterOrRefresh(ctx context.Context, enter func() (context.Context, func(), error)) (context.Context, func(), error) {
	if entered, leave, err := enter(); err == nil {
		return entered, leave, nil
	}
	if err := h.refresh(ctx); err != nil {
		return ctx, nil, err
	}
	return enter()
}

// CatchUp implements engine.Deployment.
func (h *Host) CatchUp(ctx context.Context) { _ = h.refresh(ctx) }

// AnnounceChange has the other hosts refresh now. A host that misses the call refreshes at its next heartbeat.
func (h *Host) AnnounceChange(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), announceLimit)
	defer cancel()
	_, _ = askOthers(ctx, h.peers, refreshMethod, none{})
}

// AwaitOrgClosed implements engine.Deployment. A host that does not answer can add no branch to the
// org, and shuts it at its next heartbeat.
func (h *Host) AwaitOrgClosed(ctx context.Context, org string) {
	ctx, cancel := context.WithTimeout(ctx, orgCloseLimit)
	defer cancel()
	_, _ = askOthers(ctx, h.peers, closeOrgMethod, org)
}

// FindOrgFiles looks in the bucket.
func (h *Host) FindOrgFiles(ctx context.Context, org string) (folder string, found bool, err error) {
	folder = OrgFolder(org)
	found, err = h.cfg.Bucket.HasFiles(ctx, folder)
	return folder, found, err
}

// EraseOrg holds the org's lock for collections, which cannot be had once the org's rows are deleted.
// So no other host frees the name meanwhile, and the files that it deletes are never a later org's.
func (h *Host) EraseOrg(ctx context.Context, rows *catalog.Org) error {
	for {
		holder, err := rows.Lock(ctx, repo.CollectLock)
		if err != nil {
			return err
		}
		if holder == rows.Epoch() {
			break
		}
		if h.engine.Admission.Stopping() {
			// The holder may be a lost host, whose lease nobody is left to end.
			return fault.ErrStopping
		}
		if err := awaitNextPoll(ctx); err != nil {
			return err
		}
	}
	err := h.cfg.Bucket.RemoveAll(ctx, OrgFolder(rows.ID))
	if err == nil {
		// The lock is deleted with the rows.
		err = rows.Delete(ctx)
	}
	if err != nil {
		unlockSurely(ctx, h.cfg.Lease, rows, repo.CollectLock)
	}
	return err
}
