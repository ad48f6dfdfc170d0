package engine

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file chooses the host for a request. Each function gives nil for this one, and
// leaves to the request's handler what is wrong with the request.

// need is what machines ask of a host.
type need struct {
	Region      string           `json:"region,omitempty"`
	Shape       api.Shape        `json:"shape"`
	Count       int              `json:"count"`
	Fingerprint *api.Fingerprint `json:"fingerprint,omitempty"` // nil if they boot
}

// needOf returns the need of machines that start from a commit.
func needOf(from catalog.Machine, region string, count int) need {
	n := need{Region: region, Shape: from.Shape, Count: count}
	if !from.DiskOnly() {
		n.Fingerprint = &from.Fingerprint
	}
	return n
}

// checkPlace refuses to start a machine that belongs elsewhere.
func (e *Engine) checkPlace(region string) error {
	if region != "" && region != e.cfg.Region {
		return api.Errorf(api.CodeNoHost, "no host in the region %q can take the machine", region).
			WithHint("`ramet fleet ls` lists the hosts, and `ramet serve --region` labels one. `ramet fork --region` moves a copy.")
	} else if e.Draining() {
		return errDraining
	}
	return nil
}

const offerMethod orgMethod[need, float64] = "offer"

// offer returns this host's load, unless it would refuse the machines now.
func (o *Org) offer(_ context.Context, n need) (load float64, err error) {
	if n.Fingerprint != nil {
		err = o.cfg.Host.CanLoad(*n.Fingerprint)
	} else {
		_, err = o.cfg.Host.Booter(n.Shape)
	}
	_, load = o.capacity.load()
	return load, cmp.Or(o.checkPlace(n.Region), err, o.CheckDisk(), o.capacity.fits(n.Shape, n.Count))
}

// suits reports whether a host is worth asking.
func (n need) suits(h api.Host) bool {
	loads := func(fp api.Fingerprint) bool { return n.Fingerprint == nil || vm.Compare(*n.Fingerprint, fp) == nil }
	return !h.Draining && (n.Region == "" || n.Region == h.Region) && slices.ContainsFunc(h.Fingerprints, loads)
}

func shuffled[T any](items []T) []T {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// docs/fleet.md states these.
const (
	offersAtOnce = 3
	maxOffers    = 24
	offerLimit   = 2 * time.Second
)

// choice is a host, or why it refused.
type choice struct {
	host    catalog.Host
	load    float64
	refusal error
}

// best asks some hosts, and returns the least loaded that agrees, or else one that could say why not.
func (o *Org) best(ctx context.Context, n need, hosts []catalog.Host) choice {
	ctx, cancel := context.WithTimeout(ctx, offerLimit)
	defer cancel()
	choices := make([]choice, len(hosts))
	var asking sync.WaitGroup
	for i, h := range hosts {
		asking.Go(func() {
			c := &choices[i]
			if c.host = h; o.peerOf(h) == nil {
				c.load, c.refusal = o.offer(ctx, n)
			} else {
				c.load, c.refusal = call(ctx, o.peerOf(h), offerMethod, forOrg[need]{o.ID(), n})
			}
		})
	}
	asking.Wait()
	return slices.MinFunc(choices, func(a, b choice) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.load, b.load))
	})
}

func (c choice) rank() int {
	switch {
	case c.refusal == nil:
		return 0
	case api.CodeOf(c.refusal) != api.CodeUnavailable:
		return 1
	}
	return 2
}

// choose prefers holder, which may be empty. found is false if no host suits.
func (o *Org) choose(ctx context.Context, n need, holder string) (c choice, found bool, err error) {
	if holder != "" {
		if h, err := o.catalog.HostByID(ctx, holder); err == nil && n.suits(h.Host) {
			if c, found = o.best(ctx, n, []catalog.Host{h}), true; c.refusal == nil {
				return c, true, nil
			}
		}
	}
	hosts, err := o.catalog.Hosts(ctx)
	hosts = shuffled(slices.DeleteFunc(hosts, func(h catalog.Host) bool { return h.ID == holder || !n.suits(h.Host) }))
	slices.SortStableFunc(hosts, func(a, b catalog.Host) int { return cmp.Compare(int(2*a.Load), int(2*b.Load)) }) // roughly, as loads are old
	for some := range slices.Chunk(hosts[:min(len(hosts), maxOffers)], offersAtOnce) {
		if next := o.best(ctx, n, some); !found || next.rank() < c.rank() {
			c, found = next, true
		}
		if c.refusal == nil {
			break
		}
	}
	return c, found, err
}

// place returns even a host that refuses: it says why, or has the receipt of a repeat.
func (o *Org) place(ctx context.Context, holder string, needs ...need) (*Peer, error) {
	for _, n := range needs {
		if c, found, err := o.choose(ctx, n, holder); err != nil {
			return nil, err
		} else if found {
			return o.peerOf(c.host), nil
		}
	}
	return nil, nil
}

// chooses reports whether the choice of a host for a request is still to be made.
func (o *Org) chooses(ctx context.Context) bool { return o.fleet != nil && !journeyOf(ctx).placed }

// PlaceSpawn returns the host for a spawn.
func (o *Org) PlaceSpawn(ctx context.Context, req api.SpawnRequest) (*Peer, error) {
	region, _ := api.ParseRegion(req.Region)
	shape, err := completeShape(req.Shape)
	if name := strings.TrimSpace(req.Image); !o.chooses(ctx) {
		return nil, nil
	} else if checkName(name) == nil {
		if _, err := o.catalog.Tag(ctx, name); err == nil {
			return o.PlaceFork(ctx, api.ForkRequest{Ref: name, ForkOptions: api.ForkOptions{BranchOptions: req.BranchOptions, Cold: true, Shape: req.Shape}})
		}
	}
	if err != nil {
		return nil, nil //nolint:nilerr // as above
	}
	return o.place(ctx, "", need{Region: region, Shape: shape, Count: 1})
}

// PlaceFork returns the host for forks, or for any other machine from a commit.
func (o *Org) PlaceFork(ctx context.Context, req api.ForkRequest) (*Peer, error) {
	if !o.chooses(ctx) {
		return nil, nil
	}
	t, err := o.resolve(ctx, req.Ref)
	if err != nil {
		return nil, nil //nolint:nilerr // as above
	}
	c, maker := t.commit, t.via
	if c.Branch != maker.ID && !t.isBranch {
		maker, _ = o.catalog.Branch(ctx, c.Branch) // without it, any host is as good
	}
	region, _ := api.ParseRegion(req.Region)
	loads := needOf(c.Machine, cmp.Or(region, t.via.Region), min(max(req.Count, 1), maxForks))
	if shape, err := reshape(c.Shape, req.Shape, req.NoGPU); (req.Cold || req.NoGPU) && err == nil {
		loads.Shape = shape
	}
	boots := loads // where it can be read from its disk, or be told why it cannot be loaded
	boots.Fingerprint = nil
	return o.place(ctx, cmp.Or(c.OnlyOn, maker.Host), loads, boots)
}

// RouteRef is Route for a ref, which may be no branch.
func (o *Org) RouteRef(ctx context.Context, ref string) (*Peer, error) {
	if o.fleet != nil {
		if t, err := o.resolve(ctx, ref); err == nil && t.isBranch {
			return o.Route(ctx, t.via.ID, false)
		}
	}
	return nil, nil
}

// RouteByID is Route for a request that does not yet have an org, and may wake the branch.
func (e *Engine) RouteByID(ctx context.Context, id string) (to *Peer, err error) {
	if e.fleet == nil || !catalog.BranchID.Whole(id) {
		return nil, nil
	}
	org, err := e.cfg.Catalog.OrgOf(ctx, id)
	if err != nil {
		return nil, ignoreMissing(err)
	}
	err = e.inOrg(ctx, org, func(ctx context.Context, o *Org) (err error) {
		to, err = o.Route(ctx, id, true)
		return err
	})
	return to, err
}

// Route returns the owner of a branch, which this host becomes if there is none. If the
// request wakes the branch and this host cannot run it, the branch goes to one that can.
func (o *Org) Route(ctx context.Context, ref string, wakes bool) (to *Peer, err error) {
	if ref = strings.TrimSpace(ref); o.fleet == nil {
		return nil, nil
	}
	if a := o.activeActor(ref); a != nil {
		a.done()
		return nil, nil
	}
	for range maxHops {
		if to, err = o.route(ctx, ref, wakes); !errors.Is(err, catalog.ErrNotOwner) {
			break
		}
	}
	return to, err
}

func (o *Org) route(ctx context.Context, ref string, wakes bool) (*Peer, error) {
	row, err := o.lookupBranch(ctx, ref)
	if err != nil {
		return nil, nil //nolint:nilerr // as above
	}
	if row.Owner != 0 && row.Owner != o.catalog.Epoch() {
		owner, err := o.PeerAt(ctx, int64(row.Owner))
		if owner == nil && err == nil {
			err = catalog.ErrNotOwner // it has just left
		}
		return owner, err
	} else if row.State == api.StateReleased {
		return nil, nil
	}
	if row.Owner == 0 && o.Draining() {
		if to, err := o.place(ctx, "", need{Region: row.Region}, need{}); to != nil || err != nil {
			return to, err
		}
	}
	a, err := o.actorOf(ctx, row.ID)
	if err != nil {
		return nil, err
	}
	defer a.done()
	if row = a.now().row; !wakes || row.State != api.StateHibernated {
		return nil, nil
	}
	head, err := o.catalog.Head(ctx, row)
	if err != nil {
		return nil, nil //nolint:nilerr // as above
	}
	n := needOf(head.Machine, row.Region, 1)
	if _, err := o.offer(ctx, n); err == nil {
		return nil, nil
	}
	c, found, err := o.choose(ctx, n, "")
	if !found || err != nil || o.peerOf(c.host) == nil || c.rank() == 2 {
		return nil, err
	} else if c.refusal != nil && o.checkPlace(row.Region) == nil { // this host has as good a reason
		return nil, nil
	}
	if err := a.disown(ctx); errors.Is(err, errInUse) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return o.peerOf(c.host), nil
}
