package engine

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/access"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/build"
	"github.com/ramet-vm/ramet/internal/engine/build/workshop"
	"github.com/ramet-vm/ramet/internal/engine/foldersync"
	"github.com/ramet-vm/ramet/internal/engine/history"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/engine/tenant/webhook"
	"github.com/ramet-vm/ramet/internal/engine/volumes"
	"github.com/ramet-vm/ramet/internal/engine/workers"
)

// Org is one tenant's share of the engine, as named parts. Each part owns its state and its locks, and
// is safe for concurrent use. A call may use an Org only between entering it and leaving it.
type Org struct {
	ID string

	// These run branches.
	Creator  *runner.Creator
	Branches *runner.Branches
	Mounts   *runner.Mounts
	Execs    *runner.Execs
	Streams  *runner.Streams
	Notes    *runner.Notes

	// These make images.
	Images     *boot.Images
	Builder    *build.Builder
	BuildCache *build.Cache

	// These reach into machines.
	Files    *access.Files
	Syncs    *foldersync.Syncs
	Ports    *access.Ports
	Tunnels  *access.Tunnels
	Desktops *access.Desktops

	// These work on what is stored.
	Commits   *repo.Commits
	History   *history.History
	Volumes   *volumes.Volumes
	Collector *repo.Collector
	Checker   *repo.Checker
	Exporter  *repo.Exporter
	Importer  *repo.Importer

	// These are the org's own settings and records.
	Account     *tenant.Account
	Rules       *tenant.Rules
	SSHKeys     *tenant.SSHKeys
	Usage       *tenant.Usage
	Metrics     *tenant.Metrics
	Webhooks    *webhook.Hooks
	Idempotency *idempotency.Keys

	core    Core
	backing Backing
	// calls counts the calls that have entered the org. It grows only under Gate.mu.
	calls sync.WaitGroup

	// apiKeys is changed only under Orgs.admin.
	apiKeys *tenant.APIKeys
	// revision is that of the settings and keys that are in effect. Orgs.admin guards it.
	revision int64
}

// Core is the parts of an org that serve its other parts, and no front end. A Deployment is given them.
type Core struct {
	Repo      *repo.Repo
	Budget    *admission.Budget
	Trust     *tenant.Trust
	Booter    *boot.Booter
	Templates *boot.Templates
	Copies    *boot.Copies
	Workshops *workshop.Pool
	Runner    *runner.Runner
	Surveys   *history.Surveys
	Workers   *workers.Group
	Log       *slog.Logger
}

// Machines returns the number of the org's VMs on this host.
func (o *Org) Machines() int64 {
	return o.core.Runner.Machines() + o.core.Copies.Running() + o.core.Workshops.Running()
}

// forgetOldRecords removes the receipts and the webhooks' deliveries that are no longer kept.
func (o *Org) forgetOldRecords(ctx context.Context) error {
	now := time.Now()
	return o.core.Repo.Catalog.DeleteOldRecords(ctx, now.Add(-idempotency.KeyLife), now.Add(-webhook.Retention))
}

// close ends the org's calls with a cause, kills its VMs, and waits for its background work. No new
// call may be able to enter the org.
func (o *Org) close(cause error) error {
	o.core.Workers.Stop(cause)
	// The first kill ends the calls that wait for a VM. The second is for VMs that they started meanwhile.
	o.core.Runner.KillAll()
	o.calls.Wait()
	o.core.Runner.KillAll()
	o.core.Workers.Wait()
	o.backing.Lifecycle.Closed()
	return o.core.Repo.Close()
}
