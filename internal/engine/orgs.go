package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Orgs opens, changes and removes the orgs of this host. It is safe for concurrent use.
type Orgs struct {
	cfg   Config
	agent boot.Agent
	host  *admission.Host
	gate  *Gate

	// admin is held while orgs or API keys change, and during their I/O. So a call on a branch never takes
	// it once the call has entered its org. It comes after removals.erasing and Collector.Pause, and
	// before every other lock of the engine.
	admin  sync.Mutex
	closed bool // Guarded by admin.

	removals removals
}

// Exclusively calls do while no org or API key changes. A stop waits for do to return, so do must not
// wait for a client, for an org's calls or for a collection.
func (all *Orgs) Exclusively(do func() error) error {
	all.admin.Lock()
	defer all.admin.Unlock()
	return do()
}

// withOrg is Exclusively for one org, which this host cannot remove meanwhile.
func (all *Orgs) withOrg(id string, do func(*Org) error) error {
	return all.Exclusively(func() error {
		o, err := all.gate.find(id)
		if err != nil {
			return err
		}
		return do(o)
	})
}

// openAll opens every org of the catalog, and makes the default org if this is the first start.
func (all *Orgs) openAll(ctx context.Context) error {
	if _, err := all.cfg.Catalog.Org(ctx, api.DefaultOrg); err != nil {
		return err
	}
	stored, err := all.cfg.Catalog.Orgs(ctx)
	if err != nil {
		return err
	}
	for _, rows := range stored {
		if _, err := all.open(ctx, rows); err != nil {
			return err
		}
	}
	return nil
}

// open builds an org, and lets calls into it. For an org that is marked as removed, it returns nil.
func (all *Orgs) open(ctx context.Context, rows *catalog.Org) (*Org, error) {
	terms, err := tenant.ReadTerms(ctx, rows)
	if err != nil || terms.Removed {
		return nil, err
	}
	o, err := all.newOrg(ctx, rows, terms)
	if err != nil {
		return nil, fmt.Errorf("recover the org %s: %w", rows.ID, err)
	}
	keys, err := rows.APIKeys(ctx)
	if err == nil {
		err = o.backing.Lifecycle.Opened(ctx, o, o.core)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("recover the org %s: %w", rows.ID, err), o.close(err))
	}
	all.gate.add(o, keys)
	return o, nil
}

func (all *Orgs) closeAll() (err error) {
	all.admin.Lock()
	all.closed = true
	all.admin.Unlock()
	for _, o := range all.gate.Orgs() {
		err = errors.Join(err, o.close(fault.ErrStopping))
	}
	all.removals.closers.Wait()
	return err
}

// List describes every org.
func (all *Orgs) List(ctx context.Context) (orgs []api.Org) {
	for _, o := range all.gate.Orgs() {
		orgs = append(orgs, o.Account.Describe(ctx))
	}
	return orgs
}

// Get describes one org.
func (all *Orgs) Get(ctx context.Context, id string) (view api.Org, err error) {
	err = all.withOrg(id, func(o *Org) error {
		view = o.Account.Describe(ctx)
		return nil
	})
	return view, err
}

// Create makes an org, with a data key of its own. If an earlier org of that name was removed and is
// not yet erased, it erases that first.
func (all *Orgs) Create(ctx context.Context, req api.OrgRequest) (api.Org, error) {
	id := plainOrg(req.ID)
	if err := validate.Org(id); err != nil {
		return api.Org{}, err
	}
	terms, err := tenant.DefaultTerms(id).With(req.OrgSettings)
	if err != nil {
		return api.Org{}, err
	}
	if _, err := all.finishRemoval(ctx, id); err != nil {
		return api.Org{}, err
	}
	if err := all.checkNoStrayFiles(ctx, id); err != nil {
		return api.Org{}, err
	}

	ctx = context.WithoutCancel(ctx)
	defer all.cfg.Deployment.AnnounceChange(ctx)
	all.admin.Lock()
	defer all.admin.Unlock()
	rows, err := tenant.CreateRows(ctx, all.cfg.Catalog, id, terms)
	if errors.Is(err, catalog.ErrNameTaken) {
		return api.Org{}, api.Errorf(api.CodeNameTaken, "there is already an org %s", id).
			WithHint("Choose another name, or change it with `ramet org set`.")
	}
	if err != nil {
		return api.Org{}, err
	}
	// Another host may have removed an earlier org of this name, which is still open here.
	all.shutByID(id)
	o, err := all.open(ctx, rows)
	if err != nil {
		// Marking the org as removed lets the name be tried again.
		return api.Org{}, errors.Join(err, rows.MarkRemoved(ctx, false))
	}
	if o == nil {
		// Another host has removed the new org already.
		return api.Org{}, catalog.ErrOrgRemoved
	}
	return o.Account.Describe(ctx), nil
}

// checkNoStrayFiles refuses a name that has stored files and no org. They belong to a catalog that was
// lost or replaced, and a new org's first collection would take them for garbage.
func (all *Orgs) checkNoStrayFiles(ctx context.Context, id string) error {
	folder, found, err := all.cfg.Deployment.FindOrgFiles(ctx, id)
	if err != nil || !found {
		return err
	}
	// The files of an org that exists are not stray. Its name is refused later, as taken.
	if _, err := all.cfg.Catalog.FindOrg(ctx, id); !errors.Is(err, catalog.ErrNotFound) {
		return err
	}
	return api.Errorf(api.CodeStoreRefused, "the store has files in %s, but the catalog has no org %s", folder, id).
		WithHint("Bring back the catalog that they belong to, or choose another name. If they are not needed, delete that folder.")
}

// Update changes the settings that are given, and describes the org. A lower quota of vCPUs or memory
// stops no machine.
func (all *Orgs) Update(ctx context.Context, id string, settings api.OrgSettings) (view api.Org, err error) {
	if settings == (api.OrgSettings{}) {
		return all.Get(ctx, id)
	}
	// The terms are stored whole, so stale terms would undo a change that another host has just made.
	all.cfg.Deployment.CatchUp(ctx)
	defer all.cfg.Deployment.AnnounceChange(ctx)
	err = all.withOrg(id, func(o *Org) error {
		terms, err := o.Account.Terms().With(settings)
		if err != nil {
			return err
		}
		if err := o.Rules.SetTerms(ctx, terms); err != nil {
			return err
		}
		view = o.Account.Describe(ctx)
		return nil
	})
	return view, err
}

// Tidy finishes the removals that have failed, and has every org forget its old records.
func (all *Orgs) Tidy(ctx context.Context) error {
	err := all.finishRemovals(ctx)
	for _, o := range all.gate.Orgs() {
		err = errors.Join(err, o.forgetOldRecords(ctx))
	}
	return err
}
