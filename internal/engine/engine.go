// Package engine puts the parts of Ramet's engine together, and keeps the orgs of one host. It knows
// neither HTTP nor other hosts. Its parts take and return the API's types.
//
// A call first enters an org through the Gate, and then uses one of that Org's parts. org.go lists
// the parts, and wire.go builds them. The work itself is done in the packages below this one:
//
//	branch       decides a branch's life, as a pure state machine
//	admission    says what the host and an org's quotas have room for
//	idempotency  makes a call with a key take effect once
//	repo         has what is stored: refs, history, tags, collection, check, export and import
//	tenant       has an org's terms, keys, network rules, secrets, usage and metrics
//	boot         has images, templates, cold boots and throwaway copies
//	runner       runs live branches, by carrying out the state machine's effects
//	access       reaches a machine's files, ports and desktop
//	history      has diff, blame, bisect, traces, dry runs and races
package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/trust"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Config is what an Engine works with. The Engine closes none of it.
type Config struct {
	Host vmhost.Host
	// Network is the way out for webhooks and for pulls of images.
	Network *network.Host
	// Certificates are the CAs that the host trusts, and so its guests. Nil means none.
	Certificates *trust.Host
	Builds       boot.Builds
	// Agent is the path of ramet-guest.
	Agent string
	// AllowPlaintext lets a registry's or a webhook's credentials go over plain HTTP beyond the loopback.
	AllowPlaintext bool

	Catalog *catalog.Catalog
	Pages   *store.Cache
	// Dir is a folder of the host for temporary files.
	Dir string
	// Deployment says where the orgs' files are, and whether other hosts share them.
	Deployment Deployment
	Admission  admission.Config

	// GCInterval is the time between regular collections, or zero for none.
	GCInterval time.Duration
	// SweepBytes is as in repo.CollectorConfig.
	SweepBytes int64
	// LendPort reports whether a guest may be published at a port of the host.
	LendPort func(ctx context.Context, port int) bool
	Log      *slog.Logger
}

// Engine is what the orgs of one daemon share. It and its parts are safe for concurrent use.
type Engine struct {
	// Gate lets calls into orgs. It is all that a front end needs for its users.
	Gate *Gate
	// Orgs and Keys serve the operator.
	Orgs *Orgs
	Keys *Keys
	// Admission knows the host's room, and whether it takes machines.
	Admission *admission.Host

	deployment Deployment
}

// New opens every org, and recovers its branches.
func New(ctx context.Context, cfg Config) (*Engine, error) {
	agent, err := boot.ReadAgent(cfg.Agent)
	if err != nil {
		return nil, err
	}
	host, err := admission.NewHost(cfg.Admission)
	if err != nil {
		return nil, err
	}
	gate := &Gate{orgs: map[string]*Org{}}
	orgs := &Orgs{cfg: cfg, agent: agent, host: host, gate: gate}
	e := &Engine{Gate: gate, Orgs: orgs, Keys: &Keys{orgs: orgs}, Admission: host, deployment: cfg.Deployment}
	if err := orgs.openAll(ctx); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	cfg.Deployment.Start(ctx, e)
	return e, nil
}

// Stop hibernates every branch, and lets none wake. If a branch cannot be committed, it says so, and
// the engine carries on.
func (e *Engine) Stop(ctx context.Context) error {
	e.Admission.SetStopping(true)
	err := e.deployment.Stop(ctx, func() error {
		return e.Orgs.Exclusively(func() error {
			var group errgroup.Group
			group.SetLimit(admission.Parallel())
			for _, o := range e.Gate.Orgs() {
				o.core.Runner.HibernateAll(ctx, &group)
			}
			return group.Wait()
		})
	})
	if err != nil {
		e.Admission.SetStopping(false)
	}
	return err
}

// Halt ends every VM at once, without a commit, and lets none start.
func (e *Engine) Halt() {
	e.Admission.SetStopping(true)
	for _, o := range e.Gate.Orgs() {
		o.core.Runner.KillAll()
	}
}

// Close kills the VMs that Stop left, and waits for all background work. No call may be under way.
func (e *Engine) Close() error {
	e.Admission.SetStopping(true)
	return e.Orgs.closeAll()
}
