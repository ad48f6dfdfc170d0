package engine_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// enterNewOrg makes the org acme, and starts a call in it.
func enterNewOrg(r *Rig) (ctx context.Context, acme *engine.Org, leave func()) {
	_, err := r.Engine.Orgs.Create(r.Ctx, api.OrgRequest{ID: "acme"})
	Must(r.T, err)
	ctx, leave, err = r.Engine.Gate.Enter(r.Ctx, "acme")
	Must(r.T, err)
	return ctx, engine.CallerOf(ctx).Org, leave
}

func startRemoval(r *Rig) <-chan error {
	removed := make(chan error, 1)
	go func() { removed <- r.Engine.Orgs.Remove(r.Ctx, "acme", false) }()
	synctest.Wait()
	return removed
}

func TestARemovalThatWaitsForACallHoldsUpNothingElse(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		key, err := r.Engine.Keys.Create(r.Ctx, api.DefaultOrg, api.KeyRequest{}, "")
		Must(t, err)
		ctx, acme, leave := enterNewOrg(r)
		removed := startRemoval(r)

		_, err = r.Engine.Keys.Shared(context.WithoutCancel(ctx), acme, "e2b") // as `ramet e2b env` does
		Equal(t, "a key for the removed org", api.CodeOf(err), api.CodeNotFound)
		Must(t, r.Engine.Keys.Revoke(r.Ctx, api.DefaultOrg, key.ID))
		Must(t, r.Engine.Stop(r.Ctx))
		leave()
		Must(t, <-removed)
	})
}

func TestARemovalErasesNoWorkThatArrivesAfterItsCheck(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		ctx, acme, leave := enterNewOrg(r)
		var removed <-chan error
		var spawnErr error
		// While a snapshot is taken, no removal can get as far as erasing.
		release, err := r.Engine.Orgs.Snapshot(r.Ctx, filepath.Join(t.TempDir(), "copy"), func(string) error {
			if removed == nil {
				removed = startRemoval(r)
				// A host of a fleet that has not heard of the removal has not ended its calls.
				_, spawnErr = acme.Creator.Spawn(context.WithoutCancel(ctx), api.SpawnRequest{})
				leave()
			}
			return nil
		})
		Must(t, err)
		release()
		Must(t, <-removed)
		Equal(t, "the spawn", api.CodeOf(spawnErr), api.CodeNotFound)
	})
}

func TestANewOrgHasNothingOfOneWhoseErasingFailed(t *testing.T) {
	var dir string
	Run(t, func(t *testing.T, r *Rig) {
		_, _, leave := enterNewOrg(r)
		leave()
		key, err := r.Engine.Keys.Create(r.Ctx, "acme", api.KeyRequest{}, "")
		Must(t, err)
		Must(t, os.WriteFile(dir, nil, 0o600)) // no folder can be removed from a file
		if err := r.Engine.Orgs.Remove(r.Ctx, "acme", false); err == nil {
			t.Fatal("the removal did not fail")
		}
		r = r.Restart()
		if _, err := r.Engine.Orgs.Create(r.Ctx, api.OrgRequest{ID: "acme"}); err == nil {
			t.Error("the name is free before the org is erased")
		}

		Must(t, os.Remove(dir))
		_, err = r.Engine.Orgs.Create(r.Ctx, api.OrgRequest{ID: "acme"})
		Must(t, err)
		_, _, err = r.Engine.Gate.Authenticate(r.Ctx, key.Secret)
		Equal(t, "the old org's key", api.CodeOf(err), api.CodeUnauthorized)
	}, func(cfg *engine.Config) { dir = cfg.Dir })
}

func TestARemovalThatAnEarlierReleaseBeganIsFinished(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		rows, err := r.Catalog.Org(r.Ctx, "acme")
		Must(t, err)
		Must(t, catalog.Setting[map[string]bool]("terms").Put(r.Ctx, rows, "", map[string]bool{"removed": true}))
		Must(t, r.Engine.Orgs.Remove(r.Ctx, "acme", false))
		Equal(t, "a second removal", api.CodeOf(r.Engine.Orgs.Remove(r.Ctx, "acme", false)), api.CodeNotFound)
	})
}

func TestNoOrgIsMadeOverFilesThatTheCatalogDoesNotKnow(t *testing.T) {
	var dir string
	Run(t, func(t *testing.T, r *Rig) {
		packs := filepath.Join(dir, "acme", "packs")
		Must(t, os.MkdirAll(packs, 0o700))
		Must(t, os.WriteFile(filepath.Join(packs, "1.pack"), nil, 0o600))
		_, err := r.Engine.Orgs.Create(r.Ctx, api.OrgRequest{ID: "acme"})
		Equal(t, "the creation", api.CodeOf(err), api.CodeStoreRefused)
	}, func(cfg *engine.Config) { dir = cfg.Dir })
}
