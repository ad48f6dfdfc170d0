package engine

import (
	"context"
	"errors"
	"net/http"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/access"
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
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file builds an org's parts. Each is given the parts that it uses, so the order in which they are
// built is the order in which they depend on one another.

// newOrg returns an org that no call can enter yet. The caller must close it.
func (all *Orgs) newOrg(ctx context.Context, rows *catalog.Org, terms tenant.Terms) (*Org, error) {
	cfg := all.cfg
	backing, err := cfg.Deployment.OpenOrg(rows)
	if err != nil {
		return nil, err
	}
	stored, err := repo.New(
		repo.Config{Catalog: rows, Files: backing.Files, Dir: backing.Dir, Pages: cfg.Pages, Sharing: backing.Sharing},
	)
	if err != nil {
		return nil, err
	}
	o := &Org{ID: rows.ID, backing: backing, revision: rows.Revision}
	o.core = Core{
		Repo:    stored,
		Budget:  all.host.NewBudget(backing.OtherUsage, backing.Files.Bytes),
		Workers: workers.NewGroup(),
		Log:     cfg.Log.With("org", rows.ID),
	}
	if err := all.wireTenant(ctx, o, terms); err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	all.wireBoot(o)
	all.wireCollector(o)
	all.wireRunner(o)
	wireRecords(o)
	all.wireAccess(o)
	all.wireHistory(o)
	all.wireBuild(o)
	wireReactions(o)
	return o, nil
}

func (all *Orgs) wireTenant(ctx context.Context, o *Org, terms tenant.Terms) (err error) {
	rows := o.core.Repo.Catalog
	o.Account = tenant.NewAccount(rows, o.core.Budget, terms)
	if o.Rules, err = tenant.OpenRules(ctx, o.Account, all.cfg.Deployment.AnnounceChange); err != nil {
		return err
	}
	o.core.Trust = tenant.NewTrust(all.cfg.Certificates, o.Rules)
	o.apiKeys = tenant.NewAPIKeys(rows, &all.gate.keys)
	o.SSHKeys = tenant.NewSSHKeys(all.cfg.Catalog, rows, &all.gate.keys, all.cfg.Deployment.AnnounceChange)
	o.Metrics = tenant.NewMetrics(o.Account)
	o.Webhooks = webhook.New(rows, all.cfg.Network.Transport(o.Rules.Current), o.core.Log, o.Metrics.CountWebhookAttempt)
	o.Webhooks.AllowPlaintext = all.cfg.AllowPlaintext
	return nil
}

func (all *Orgs) wireBoot(o *Org) {
	core := &o.core
	core.Booter = boot.NewBooter(all.cfg.Host, all.cfg.Builds, all.agent, core.Repo, core.Trust, o.Rules)
	core.Templates = boot.NewTemplates(core.Booter, o.backing.OtherTemplates)
	core.Copies = boot.NewCopies(core.Booter, all.host)
	o.Volumes = volumes.New(core.Repo, core.Budget, core.Templates)
	o.Images = boot.NewImages(boot.ImagesConfig{
		Templates: core.Templates,
		Budget:    core.Budget,
		SpoolDir:  all.cfg.Dir,
		Transport: func() http.RoundTripper {
			if o.Account.IsTrusted() {
				return nil
			}
			return all.cfg.Network.Transport(o.Rules.Current)
		},
		AllowPlaintext: all.cfg.AllowPlaintext,
	})
}

func (all *Orgs) wireCollector(o *Org) {
	core := o.core
	o.Collector = repo.NewCollector(repo.CollectorConfig{
		Repo:       core.Repo,
		Budget:     core.Budget,
		Space:      all.cfg.Admission.Space,
		Workers:    core.Workers,
		Log:        core.Log,
		Interval:   all.cfg.GCInterval,
		SweepBytes: all.cfg.SweepBytes,
	})
}

func (all *Orgs) wireRunner(o *Org) {
	core := &o.core
	core.Runner = runner.New(runner.Config{
		Repo:        core.Repo,
		Collector:   o.Collector,
		Budget:      core.Budget,
		Booter:      core.Booter,
		Templates:   core.Templates,
		Volumes:     o.Volumes,
		Rules:       o.Rules,
		Trust:       core.Trust,
		Metrics:     o.Metrics,
		Ownership:   o.backing.Ownership,
		Workers:     core.Workers,
		Log:         core.Log,
		EventsAdded: o.Webhooks.Poke,
	})
	o.Creator = runner.NewCreator(core.Runner, o.Images)
	o.Branches = runner.NewBranches(core.Runner)
	o.Mounts = runner.NewMounts(core.Runner)
	o.Execs = runner.NewExecs(core.Runner)
	o.Streams = runner.NewStreams(core.Runner)
	o.Notes = runner.NewNotes(core.Runner, o.Account)
}

// wireRecords builds the parts that read what is stored, and ask the runner for what is not stored yet.
func wireRecords(o *Org) {
	core := o.core
	o.Commits = repo.NewCommits(core.Repo, core.Runner)
	o.Checker = repo.NewChecker(o.Collector, core.Templates)
	o.Exporter = repo.NewExporter(o.Collector, core.Runner)
	o.Importer = repo.NewImporter(repo.ImporterConfig{
		Repo:      core.Repo,
		Budget:    core.Budget,
		HostID:    o.backing.Ownership.HostID(),
		IsTrusted: o.Account.IsTrusted,
	})
	o.Usage = tenant.NewUsage(core.Repo.Catalog, core.Runner)
	o.Idempotency = idempotency.NewKeys(core.Repo.Catalog, receiptResults{o})
}

func (all *Orgs) wireAccess(o *Org) {
	core := o.core
	o.Files = access.NewFiles(core.Runner, core.Copies, core.Budget)
	o.Syncs = foldersync.New(core.Runner, core.Budget)
	o.Tunnels = access.NewTunnels(core.Runner)
	o.Desktops = access.NewDesktops(core.Runner, core.Repo, core.Budget)
	o.Ports = access.NewPorts(access.PortsConfig{
		Runner:    core.Runner,
		Tunnels:   o.Tunnels,
		Workers:   core.Workers,
		Log:       core.Log,
		IsTrusted: o.Account.IsTrusted,
		LendPort:  all.cfg.LendPort,
	})
}

func (all *Orgs) wireHistory(o *Org) {
	core := &o.core
	core.Surveys = history.NewSurveys(core.Repo, core.Copies, all.host, all.agent)
	o.History = history.New(history.Config{
		Repo:    core.Repo,
		Commits: o.Commits,
		Copies:  core.Copies,
		Surveys: core.Surveys,
		Trials:  runner.NewTrials(core.Runner),
		Execs:   o.Execs,
		Streams: o.Streams,
	})
}

func (all *Orgs) wireBuild(o *Org) {
	core := &o.core
	core.Workshops = workshop.NewPool(workshop.Config{
		Repo:      core.Repo,
		Templates: core.Templates,
		Budget:    core.Budget,
		Rules:     o.Rules,
		Trust:     core.Trust,
	})
	o.BuildCache = build.NewCache(core.Repo)
	o.Builder = build.New(build.Config{
		Repo:      core.Repo,
		Collector: o.Collector,
		Budget:    core.Budget,
		Booter:    core.Booter,
		Images:    o.Images,
		Cache:     o.BuildCache,
		Machines:  build.RealMachines(core.Workshops, core.Repo),
		Rules:     o.Rules,
		SpoolDir:  all.cfg.Dir,
		Transport: func(own api.Egress) http.RoundTripper {
			return all.cfg.Network.Transport(func() *network.Rules { return o.Rules.With(own) })
		},
	})
}

// wireReactions has parts call the parts that are built on them, which they cannot import.
func wireReactions(o *Org) {
	core := o.core
	o.Rules.OnChange(func() {
		core.Runner.EnforceRules()
		core.Workshops.EnforceRules()
	})
	core.Runner.Observe(o.Ports)
	o.Collector.BeforeEach(core.Templates.DropStale, o.Notes.ReleaseRetired, o.BuildCache.DropUnused, func(context.Context) error {
		core.Surveys.Forget()
		return nil
	})
	o.Metrics.AddGauge("machines", "Resident VMs.", o.Machines)
	o.Metrics.AddGauge("subscriptions", "Subscriptions on WebSockets.", o.Streams.OpenWatches)
}

// receiptResults is an org's idempotency.Results.
type receiptResults struct{ org *Org }

func (r receiptResults) AdoptBranch(ctx context.Context, id string) error {
	return r.org.core.Runner.Adopt(ctx, id)
}

func (r receiptResults) Branch(ctx context.Context, id string) (api.Branch, error) {
	return r.org.Branches.Get(ctx, id)
}

func (r receiptResults) Commit(ctx context.Context, id string) (api.Commit, error) {
	return r.org.core.Repo.DescribeCommit(ctx, id)
}
