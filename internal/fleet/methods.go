package fleet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// This file has the calls that hosts make to one another. Hosts of two releases may meet, so the
// methods' names and their JSON do not change.

type none = struct{}

// forOrg is the request of a call that is about one org.
type forOrg[T any] struct {
	Org  string `json:"org"`
	Body T      `json:"body"`
}

// orgMethod is a peer.Method that a member answers.
type orgMethod[In, Out any] = peer.Method[forOrg[In], Out]

type stateChange struct {
	Branch string      `json:"branch"`
	Verb   branch.Verb `json:"verb"`
}

const (
	// refreshMethod has a host read the orgs, their settings and their keys.
	refreshMethod peer.Method[none, none] = "refresh"
	// closeOrgMethod returns once a host runs nothing for the removed org that it names.
	closeOrgMethod peer.Method[string, none] = "drain-org"
	// offerMethod returns a host's load, unless it has no room for some machines.
	offerMethod orgMethod[need, float64] = "offer"
	// changeStateMethod has a branch's owner hibernate or release it.
	changeStateMethod orgMethod[stateChange, api.Branch] = "move"
	// catchUpMethod has a branch's owner commit its uncommitted work.
	catchUpMethod orgMethod[string, none] = "save"
	// pollMethod waits at a branch's owner for its next output or events.
	pollMethod orgMethod[api.Subscription, []api.Notice] = "poll"
	// staleMethod returns the templates that a host does not need.
	staleMethod orgMethod[none, []string] = "stale"
	// uploadMethod returns once a host has uploaded all that it has stored.
	uploadMethod orgMethod[none, none] = "upload"
	// witnessMethod and heldMethod begin and end a host's part in the collection whose id they take.
	witnessMethod orgMethod[string, none]           = "witness"
	heldMethod    orgMethod[string, []store.Volume] = "held"
)

func (h *Host) serveMethods() {
	refreshMethod.Serve(h.mux, fault.Explain, func(ctx context.Context, _ none) (none, error) { return none{}, h.refresh(ctx) })
	closeOrgMethod.Serve(h.mux, fault.Explain, func(ctx context.Context, org string) (none, error) {
		if err := h.refresh(ctx); err != nil {
			return none{}, err
		}
		return none{}, h.engine.Orgs.AwaitClosed(ctx, org)
	})
	serveInOrg(h, offerMethod, func(_ context.Context, m *member, n need) (float64, error) { return m.offer(n) })
	serveInOrg(h, changeStateMethod, func(ctx context.Context, m *member, in stateChange) (api.Branch, error) {
		return m.core.Runner.ChangeStateHere(ctx, in.Branch, in.Verb)
	})
	serveInOrg(h, catchUpMethod, func(ctx context.Context, m *member, id string) (none, error) {
		return none{}, m.core.Runner.CatchUpHere(ctx, id)
	})
	serveInOrg(h, pollMethod, func(ctx context.Context, m *member, from api.Subscription) ([]api.Notice, error) {
		return m.poll(ctx, from)
	})
	serveInOrg(h, staleMethod, func(ctx context.Context, m *member, _ none) ([]string, error) { return m.core.Templates.Stale(ctx) })
	serveInOrg(h, uploadMethod, func(ctx context.Context, _ *member, _ none) (none, error) { return none{}, h.uploader.uploadAll(ctx) })
	serveInOrg(h, witnessMethod, func(ctx context.Context, m *member, collection string) (none, error) {
		return none{}, m.garbage.witness(ctx, collection)
	})
	serveInOrg(h, heldMethod, func(ctx context.Context, m *member, collection string) ([]store.Volume, error) {
		return m.garbage.held(ctx, collection)
	})
}

// serveInOrg answers a method inside the org that each request names.
func serveInOrg[In, Out any](h *Host, method orgMethod[In, Out], answer func(context.Context, *member, In) (Out, error)) {
	method.Serve(h.mux, fault.Explain, func(ctx context.Context, in forOrg[In]) (out Out, err error) {
		err = h.withMember(ctx, in.Org, func(ctx context.Context, m *member) (err error) {
			out, err = answer(ctx, m, in.Body)
			return err
		})
		return out, err
	})
}
