package workshop

import (
	"context"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
)

// Config is what a Pool works with.
type Config struct {
	Repo      *repo.Repo
	Templates *boot.Templates
	Budget    *admission.Budget
	Rules     *tenant.Rules
	Trust     *tenant.Trust
}

// Pool starts an org's workshops, and knows those that run. It is safe for concurrent use.
type Pool struct {
	cfg Config

	// mu guards running, and is held while a workshop is given its rules.
	mu      sync.Mutex
	running map[*Workshop]bool
}

// NewPool returns a Pool without workshops.
func NewPool(cfg Config) *Pool { return &Pool{cfg: cfg, running: map[*Workshop]bool{}} }

// Start starts a workshop, which counts against the org's quotas as a branch does. The caller must close it.
func (p *Pool) Start(ctx context.Context, shape api.Shape, network api.Egress) (*Workshop, error) {
	// The machine's own disk is not the image's. With the default size, it shares its template with spawns.
	shape.DiskBytes = 0
	shape, err := sizing.Complete(shape)
	if err != nil {
		return nil, err
	}
	seats, err := p.cfg.Budget.Reserve(ctx, shape, 1)
	if err != nil {
		return nil, err
	}
	var held repo.Holds
	w := &Workshop{pool: p, network: network}
	w.end = func() {
		p.mu.Lock()
		delete(p.running, w)
		p.mu.Unlock()
		held.Release()
		seats[0].Release()
	}
	if w.machine, err = p.cfg.Templates.StartDefault(ctx, shape, p.cfg.Rules.With(network), &held); err != nil {
		w.end()
		return nil, err
	}
	seats[0].Occupy(w.machine.Pin)
	p.mu.Lock()
	p.running[w] = true
	p.mu.Unlock()
	// The org's rules may have changed while the machine started.
	p.EnforceRules()
	return w, nil
}

// EnforceRules gives the org's current network rules to every workshop.
func (p *Pool) EnforceRules() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.running {
		w.machine.Network().SetRules(p.cfg.Rules.With(w.network))
	}
}

// Running returns the number of workshops.
func (p *Pool) Running() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return int64(len(p.running))
}
