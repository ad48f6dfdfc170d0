package fleet

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// One host at a time collects an org's pages, while the others go on committing. Each of the others is
// a witness: it notes all that it holds while the collector reads the catalog, and hands that over.

var errHostsChanged = api.Errorf(api.CodeUnavailable, "a host joined the fleet during the collection, which therefore freed no page").
	WithHint("Run it again.")

// garbage is an org's repo.Garbage, and this host's part in other hosts' collections.
type garbage struct {
	member *member

	// mu guards the fields below, which describe the collection that this host is a witness of.
	mu         sync.Mutex
	collection string                // Its id, or empty if there is none.
	endWitness func() []store.Volume // Returns what was held since the witness began.
}

// Roots returns the volumes that rows name, and all that other hosts hold while those are read. From
// then on, those hosts refer to no older page except through these volumes.
func (g *garbage) Roots(ctx context.Context) ([]store.Volume, error) {
	m := g.member
	witnesses, err := m.host.peers.others(ctx)
	if err != nil {
		return nil, err
	}
	collection := forOrg[string]{Org: m.rows.ID, Body: rand.Text()}
	var named []store.Volume
	if _, err = CallAll(ctx, witnesses, witnessMethod, collection); err == nil {
		named, err = m.rows.Volumes(ctx)
	}
	// This call is made after a failure too, since it ends the witnesses' part.
	held, heldErr := CallAll(ctx, witnesses, heldMethod, collection)
	if err != nil {
		return nil, err
	}
	if heldErr != nil {
		return nil, heldErr
	}
	if err := g.checkNoNewHost(ctx, witnesses); err != nil {
		return nil, err
	}
	return append(slices.Concat(held...), named...), uploads{m}.AwaitAll(ctx)
}

// checkNoNewHost fails if there is a host that was no witness, and so may hold any page.
func (g *garbage) checkNoNewHost(ctx context.Context, witnesses []*Peer) error {
	others, err := g.member.host.peers.others(ctx)
	if err != nil {
		return err
	}
	for _, other := range others {
		if !slices.ContainsFunc(witnesses, func(witness *Peer) bool { return witness.host.Epoch == other.host.Epoch }) {
			return errHostsChanged
		}
	}
	return nil
}

func (g *garbage) BeforeTrim(ctx context.Context) error {
	g.member.core.Runner.ForgetIdleLogs()
	return uploads{g.member}.AwaitAll(ctx)
}

func (g *garbage) BeforeCheck(ctx context.Context) error {
	m := g.member
	if err := (uploads{m}).AwaitAll(ctx); err != nil {
		return err
	}
	if err := m.files.Flush(ctx); err != nil {
		return err
	}
	m.files.Evict(OrgFolder(m.rows.ID))
	return nil
}

func (g *garbage) Recount(ctx context.Context, _ int64) (int64, error) {
	return g.member.files.recount(ctx, g.member.rows)
}

func (g *garbage) SwapBytesAfterCollection(ctx context.Context, bytes int64) (was int64, err error) {
	return g.member.rows.SwapBytesAfterCollection(ctx, bytes)
}

// witness starts to note what this host holds, for another host's collection.
func (g *garbage) witness(ctx context.Context, collection string) error {
	core := g.member.core
	core.Surveys.Forget()
	core.Runner.ForgetIdleLogs()
	end, err := core.Repo.Store.JoinCollection(ctx)
	g.swapWitness(collection, end)
	return err
}

// held ends a witness, and returns what this host held during it, once other hosts can read that.
func (g *garbage) held(ctx context.Context, collection string) ([]store.Volume, error) {
	witnessed, volumes := g.swapWitness("", nil)
	if witnessed != collection {
		return nil, errHostsChanged
	}
	return volumes, g.member.files.Flush(ctx)
}

// swapWitness ends the witness before, if there is one, and returns its collection and what was held during it.
func (g *garbage) swapWitness(collection string, end func() []store.Volume) (was string, held []store.Volume) {
	g.mu.Lock()
	defer g.mu.Unlock()
	was = g.collection
	if g.endWitness != nil {
		held = g.endWitness()
	}
	g.collection = collection
	g.endWitness = end
	return was, held
}
