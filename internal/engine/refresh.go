package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Refresh opens, changes and closes this host's orgs to agree with the catalog, which other hosts may
// have changed. It calls each with every org that was already open, and that org's row as it is now.
func (all *Orgs) Refresh(ctx context.Context, each func(context.Context, *Org, *catalog.Org) error) error {
	all.admin.Lock()
	defer all.admin.Unlock()
	ctx = context.WithoutCancel(ctx)
	stored, err := all.cfg.Catalog.Orgs(ctx)
	if err != nil || all.closed {
		return err
	}
	// Orgs are compared by their data keys, since a name can be removed and given to a new org.
	for _, o := range all.gate.Orgs() {
		if !slices.ContainsFunc(stored, func(rows *catalog.Org) bool { return rows.Key == o.core.Repo.Catalog.Key }) {
			all.shut(o)
		}
	}
	for _, rows := range stored {
		err = errors.Join(err, all.refreshOrg(ctx, rows, each))
	}
	return err
}

// refreshOrg is Refresh for one org. The caller holds admin.
func (all *Orgs) refreshOrg(ctx context.Context, rows *catalog.Org, each func(context.Context, *Org, *catalog.Org) error) error {
	o, _ := all.gate.find(rows.ID)
	if o == nil {
		_, err := all.open(ctx, rows)
		return err
	}
	if err := each(ctx, o, rows); err != nil || rows.Revision == o.revision {
		return err
	}
	terms, err := tenant.ReadTerms(ctx, rows)
	if err != nil {
		return err
	}
	if terms.Removed {
		all.shut(o)
		return nil
	}
	keys, err := rows.APIKeys(ctx)
	if err != nil {
		return err
	}
	// The keys come first, so that a failure to load the rules delays no revocation.
	all.gate.keys.SetOrgKeys(o.ID, keys)
	o.SSHKeys.Logins.Recheck(ctx)
	if err := o.Rules.Reload(ctx, terms); err != nil {
		return err
	}
	o.revision = rows.Revision
	return nil
}
