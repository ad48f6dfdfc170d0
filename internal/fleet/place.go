package fleet

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file chooses the host for new machines. As with Router, nil means this host.

const (
	// offersAtOnce is how many hosts are asked at a time.
	offersAtOnce = 3
	// maxOffers is how many hosts are asked in all.
	maxOffers = 24
	// offerLimit is how long a host has to answer.
	offerLimit = 2 * time.Second
)

// need is what machines ask of a host.
type need struct {
	Region string    `json:"region,omitempty"`
	Shape  api.Shape `json:"shape"`
	Count  int       `json:"count"`
	// Fingerprint is that of the memory which the machines load. It is nil if they boot.
	Fingerprint *api.Fingerprint `json:"fingerprint,omitempty"`
}

// needOf returns the need of machines that start from a stored machine.
func needOf(from catalog.Machine, region string, count int) need {
	n := need{Region: region, Shape: from.Shape, Count: count}
	if !from.DiskOnly() {
		n.Fingerprint = &from.Fingerprint
	}
	return n
}

// suits reports whether a host is worth asking, by what its row says.
func (n need) suits(h api.Host) bool {
	canLoad := func(theirs api.Fingerprint) bool {
		return n.Fingerprint == nil || vm.Compare(*n.Fingerprint, theirs) == nil
	}
	return !h.Draining && (n.Region == "" || n.Region == h.Region) && slices.ContainsFunc(h.Fingerprints, canLoad)
}

// offer returns this host's load, and why it would refuse the machines now, if it would.
func (m *member) offer(n need) (load float64, refusal error) {
	host := m.host.engine.Admission
	_, load = host.Load()
	if err := host.CheckPlace(n.Region); err != nil {
		return load, err
	}
	if err := m.canStart(n); err != nil {
		return load, err
	}
	if err := host.CheckDisk(); err != nil {
		return load, err
	}
	return load, host.Fits(n.Shape, n.Count)
}

func (m *member) canStart(n need) error {
	if n.Fingerprint != nil {
		return m.core.Booter.CanLoad(*n.Fingerprint)
	}
	return m.core.Booter.CanBoot(n.Shape)
}

// answer is a host's answer to a need.
type answer struct {
	host    catalog.Host
	load    float64
	refusal error
}

// These rank answers, from the best to the worst.
const (
	rankAgrees = iota
	rankRefuses
	rankUnavailable
)

func (a answer) rank() int {
	switch {
	case a.refusal == nil:
		return rankAgrees
	case api.CodeOf(a.refusal) != api.CodeUnavailable:
		return rankRefuses
	}
	return rankUnavailable
}

// ask asks some hosts at once, and returns the answer of the best rank and then the least load.
func (m *member) ask(ctx context.Context, n need, hosts []catalog.Host) answer {
	ctx, cancel := context.WithTimeout(ctx, offerLimit)
	defer cancel()
	answers := make([]answer, len(hosts))
	var asking sync.WaitGroup
	for i, h := range hosts {
		asking.Go(func() {
			a := answer{host: h}
			if p := m.host.peers.of(h); p != nil {
				a.load, a.refusal = call(ctx, p, offerMethod, forOrg[need]{Org: m.rows.ID, Body: n})
			} else {
				a.load, a.refusal = m.offer(n)
			}
			answers[i] = a
		})
	}
	asking.Wait()
	return slices.MinFunc(answers, func(a, b answer) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.load, b.load))
	})
}

// choose returns the best answer to a need. It takes the host with the id preferred, which may be
// empty, if that host agrees. found is false if no host suits the need.
func (m *member) choose(ctx context.Context, n need, preferred string) (best answer, found bool, err error) {
	if preferred != "" {
		if h, err := m.rows.HostByID(ctx, preferred); err == nil && n.suits(h.Host) {
			best, found = m.ask(ctx, n, []catalog.Host{h}), true
			if best.refusal == nil {
				return best, true, nil
			}
		}
	}
	hosts, err := m.rows.Hosts(ctx)
	hosts = slices.DeleteFunc(hosts, func(h catalog.Host) bool { return h.ID == preferred || !n.suits(h.Host) })
	// The loads in the rows are old, so hosts of about the same load are asked in a random order.
	shuffle(hosts)
	slices.SortStableFunc(hosts, func(a, b catalog.Host) int { return cmp.Compare(int(2*a.Load), int(2*b.Load)) })
	for some := range slices.Chunk(hosts[:min(len(hosts), maxOffers)], offersAtOnce) {
		if next := m.ask(ctx, n, some); !found || next.rank() < best.rank() {
			best, found = next, true
		}
		if best.refusal == nil {
			break
		}
	}
	return best, found, err
}

func shuffle[T any](items []T) {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

// place returns the best host for the first of the needs that any host suits. It returns even a host
// that refuses, since that host then tells the caller why, or has the receipt of a repeat.
func (m *member) place(ctx context.Context, preferred string, needs ...need) (*Peer, error) {
	for _, n := range needs {
		best, found, err := m.choose(ctx, n, preferred)
		if err != nil {
			return nil, err
		}
		if found {
			return m.host.peers.of(best.host), nil
		}
	}
	return nil, nil
}

func (m *member) placeSpawn(ctx context.Context, req api.SpawnRequest) (*Peer, error) {
	if name := strings.TrimSpace(req.Image); validate.Name(name) == nil {
		if _, err := m.rows.Tag(ctx, name); err == nil {
			opts := api.ForkOptions{BranchOptions: req.BranchOptions, Cold: true, Shape: req.Shape}
			return m.placeFork(ctx, api.ForkRequest{Ref: name, ForkOptions: opts})
		}
	}
	shape, err := sizing.Complete(req.Shape)
	if err != nil {
		// The request's handler reports this, and a wrong region too.
		return nil, nil
	}
	region, _ := api.ParseRegion(req.Region)
	return m.place(ctx, "", need{Region: region, Shape: shape, Count: 1})
}

func (m *member) placeFork(ctx context.Context, req api.ForkRequest) (*Peer, error) {
	t, err := m.core.Repo.Resolve(ctx, req.Ref)
	if err != nil {
		// The request's handler reports this, and a wrong region, count or shape too.
		return nil, nil
	}
	return m.placeCopies(ctx, t, req)
}

func (m *member) placeRestore(ctx context.Context, req api.RestoreRequest) (*Peer, error) {
	t, err := m.core.Repo.Resolve(ctx, req.Ref)
	if err == nil {
		t, err = m.core.Repo.InPlaceOf(ctx, t, req.Hibernate)
	}
	if err != nil {
		// The request's handler reports this.
		return nil, nil
	}
	return m.placeCopies(ctx, t, api.ForkRequest{ForkOptions: api.ForkOptions{BranchOptions: req.BranchOptions}})
}

// placeCopies prefers the host that made the target's commit, which has its pages at hand.
func (m *member) placeCopies(ctx context.Context, t repo.Target, req api.ForkRequest) (*Peer, error) {
	maker := t.Via
	if t.Commit.Branch != maker.ID && !t.IsBranch {
		// If the row cannot be read, no host is preferred.
		maker, _ = m.rows.Branch(ctx, t.Commit.Branch)
	}
	region, _ := api.ParseRegion(req.Region)
	count := min(max(req.Count, 1), runner.MaxForks)
	toLoad := needOf(t.Commit.Machine, cmp.Or(region, t.Via.Region), count)
	if req.Cold || req.NoGPU {
		if shape, err := sizing.Reshape(t.Commit.Shape, req.Shape, req.NoGPU); err == nil {
			toLoad.Shape = shape
		}
	}
	// If no host can load the commit, any host can read it from its disk, or say why it cannot be loaded.
	toBoot := toLoad
	toBoot.Fingerprint = nil
	return m.place(ctx, cmp.Or(t.Commit.OnlyOn, maker.Host), toLoad, toBoot)
}
