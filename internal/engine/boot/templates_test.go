package boot_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine"
)

// watchedHost counts the VMs that boot from a disk. It can refuse to load memory, as after a change of
// the VMM.
type watchedHost struct {
	vmhost.Host
	boots      atomic.Int64
	cannotLoad atomic.Bool
}

// install is the Option that puts the host between an engine and its fake VMs.
func (h *watchedHost) install(cfg *engine.Config) {
	h.Host = cfg.Host
	cfg.Host = h
}

func (h *watchedHost) Start(ctx context.Context, cfg machine.Config) (vmhost.VM, error) {
	if cfg.Boot != nil {
		h.boots.Add(1)
	}
	return h.Host.Start(ctx, cfg)
}

func (h *watchedHost) CanLoad(theirs api.Fingerprint) error {
	if h.cannotLoad.Load() {
		theirs.VMM = "another"
	}
	return h.Host.CanLoad(theirs)
}

// templateCount returns how many disks and booted machines the org stores after a collection.
func templateCount(r *Rig) int {
	r.T.Helper()
	_, err := r.Collector.Collect(r.Ctx)
	Must(r.T, err)
	rows, err := r.Catalog.Org(r.Ctx, r.ID)
	Must(r.T, err)
	all, err := rows.Templates(r.Ctx)
	Must(r.T, err)
	return len(all)
}

func TestAnImageBootsOnceForEachShape(t *testing.T) {
	host := &watchedHost{}
	Run(t, func(t *testing.T, r *Rig) {
		other := Later(func() (api.Branch, error) { return r.Creator.Spawn(r.Ctx, api.SpawnRequest{}) })
		r.NewBranch()
		_, err := other()
		Must(t, err)
		Equal(t, "boots for two spawns at once", host.boots.Load(), 1)

		larger := api.Shape{VCPU: 2, MemoryBytes: 1 << 30}
		Must(t, r.Images.Warm(r.Ctx, "default", larger))
		Equal(t, "boots once another shape is warmed", host.boots.Load(), 2)
		Equal(t, "the disk and its boots", templateCount(r), 3)
		r = r.Restart()
		r.NewBranch()
		_, err = r.Creator.Spawn(r.Ctx, api.SpawnRequest{Shape: larger})
		Must(t, err)
		Equal(t, "boots after a restart", host.boots.Load(), 2)
	}, host.install)
}

func TestAnUpgradeBootsAnewAndTheOldTemplateIsCollected(t *testing.T) {
	host := &watchedHost{}
	agent := filepath.Join(t.TempDir(), "ramet-guest")
	Must(t, os.WriteFile(agent, []byte("release 1"), 0o600))
	Run(t, func(t *testing.T, r *Rig) {
		old := r.NewBranch()
		r.Sh(old, "echo kept > /f")
		Must(t, os.WriteFile(agent, []byte("release 2"), 0o600))
		r = r.Restart()
		r.NewBranch()
		Equal(t, "boots", host.boots.Load(), 2)
		Equal(t, "the disk and its one boot", templateCount(r), 2)
		r.NewBranch()
		Equal(t, "boots after the collection", host.boots.Load(), 2)
		Equal(t, "the file of the earlier release's branch", r.Sh(old, "cat /f"), "kept")
	}, host.install, func(cfg *engine.Config) { cfg.Agent = agent })
}

func TestABootThatFailsLeavesNothingAndTheNextSpawnTriesAgain(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		r.Host.SetHook(func(op Op, _ string) error {
			if op == OpStore {
				return errors.New("the store fails")
			}
			return nil
		})
		_, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{})
		faulttest.WantRefusal(t, err, api.CodeInternal, "boot the image: the store fails")
		Equal(t, "VMs", len(r.Host.Live()), 0)
		Equal(t, "the task under way", r.Images.Progress(), nil)
		r.Host.SetHook(nil)
		Equal(t, "a command in the next spawn", r.Sh(r.NewBranch(), "whoami"), "root")
	})
}

func TestTheImageWithAnAccountSharesTheDefaultDiskButNotItsBoot(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		plain := r.NewBranch()
		withAccount, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{Image: boot.AccountImage})
		Must(t, err)
		Equal(t, "its user", r.Sh(withAccount.ID, "whoami"), "user")
		Equal(t, "the default image's user", r.Sh(plain, "whoami"), "root")
		Equal(t, "the disk and its two boots", templateCount(r), 3)
	})
}
