package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// The headers of a request that one host passes to another.
const (
	// FrontHeader names the handler that is to answer.
	FrontHeader = "Ramet-Front"
	keyHeader   = "Ramet-Key"
	hopsHeader  = "Ramet-Hops"
)

// Front is a value of FrontHeader.
type Front string

// The fronts.
const (
	FrontCaller Front = "caller" // the API, for a caller whom the first host has let in
	FrontAPI    Front = "api"    // the API, as its listener has it
	FrontE2B    Front = "e2b"
)

// maxHops ends a chase after a branch that keeps moving.
const maxHops = 4

// Peer is another host.
type Peer struct {
	engine *Engine
	host   catalog.Host
}

// peerOf returns nil for this host.
func (e *Engine) peerOf(h catalog.Host) *Peer {
	if h.Epoch == e.cfg.Catalog.Epoch() {
		return nil
	}
	return &Peer{e, h}
}

// Epoch names this host's lease, for PeerAt.
func (e *Engine) Epoch() int64 { return int64(e.cfg.Catalog.Epoch()) }

// PeerAt returns the host with a lease. It is nil if that is this one, or has ended.
func (e *Engine) PeerAt(ctx context.Context, epoch int64) (*Peer, error) {
	if e.fleet == nil || epoch == 0 || epoch == e.Epoch() {
		return nil, nil
	}
	h, err := e.cfg.Catalog.Host(ctx, catalog.Epoch(epoch))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	return e.peerOf(h), nil
}

// others returns every host but this one.
func (e *Engine) others(ctx context.Context) ([]*Peer, error) {
	if e.fleet == nil {
		return nil, nil
	}
	hosts, err := e.cfg.Catalog.Hosts(ctx)
	var peers []*Peer
	for _, h := range hosts {
		if p := e.peerOf(h); p != nil {
			peers = append(peers, p)
		}
	}
	return peers, err
}

// journey is how a request has come to this host.
type journey struct {
	hops   int
	placed bool // an earlier host has chosen this one for it
}

type journeyKey struct{}

// Arrived returns a request from another host, for the handler that FrontHeader names.
func Arrived(r *http.Request) *http.Request {
	hops, _ := strconv.Atoi(r.Header.Get(hopsHeader))
	r = r.WithContext(context.WithValue(r.Context(), journeyKey{}, journey{hops, Front(r.Header.Get(FrontHeader)) != FrontAPI}))
	r.Header.Del(FrontHeader) // which a guest's server would otherwise see
	r.Header.Del(hopsHeader)
	return r
}

func journeyOf(ctx context.Context) journey {
	j, _ := ctx.Value(journeyKey{}).(journey)
	return j
}

// stamp says whom a request is for, and for FrontCaller whom it is from.
func stamp(ctx context.Context, h http.Header, front Front) {
	h.Set(FrontHeader, string(front))
	h.Set(hopsHeader, strconv.Itoa(journeyOf(ctx).hops+1))
	if c := CallerOf(ctx); front == FrontCaller {
		h.Del("Authorization")
		h.Set(api.OrgHeader, c.Org.ID())
		if h.Del(keyHeader); c.Key.ID != "" {
			h.Set(keyHeader, hex.EncodeToString(c.live.digest[:]))
		}
	}
}

// EnterForwarded is Enter for a request to FrontCaller. The first host has applied the limits.
func (e *Engine) EnterForwarded(r *http.Request) (_ context.Context, leave func(), err error) {
	text := r.Header.Get(keyHeader)
	if text == "" {
		return e.EnterFresh(r.Context(), r.Header.Get(api.OrgHeader))
	}
	var digest [sha256.Size]byte
	raw, _ := hex.DecodeString(text) // or no key has it
	copy(digest[:], raw)
	return e.orRefresh(r.Context(), func() (context.Context, func(), error) {
		e.mu.Lock()
		defer e.mu.Unlock()
		k := e.keys[digest]
		if k == nil {
			return r.Context(), nil, errBadKey
		}
		o := e.orgs[k.Org]
		ctx, leave := o.enter(r.Context(), Caller{o, k.Key, k}, k.life)
		return ctx, leave, nil
	})
}

// Forward has the host answer a request. After an error, nothing was written.
func (p *Peer) Forward(w http.ResponseWriter, r *http.Request, front Front) error {
	if journeyOf(r.Context()).hops >= maxHops {
		return catalog.ErrNotOwner
	}
	ctx, leave := p.reach(r.Context())
	defer leave()
	return p.engine.fleet.Peers.Forward(w, r.WithContext(ctx), p.host.Host, func(h http.Header) { stamp(ctx, h, front) })
}

// Tunnel calls use with a route of the API that becomes a byte stream.
func (p *Peer) Tunnel(ctx context.Context, path string, use func(net.Conn) error) error {
	ctx, leave := p.reach(ctx)
	defer leave()
	header := http.Header{}
	stamp(ctx, header, FrontCaller)
	conn, err := p.engine.fleet.Peers.Tunnel(ctx, p.host.Host, path, header)
	if err != nil {
		return err
	}
	return use(conn)
}

func call[In, Out any](ctx context.Context, p *Peer, m peer.Method[In, Out], in In) (Out, error) {
	ctx, leave := p.reach(ctx)
	defer leave()
	return m.Call(ctx, p.engine.fleet.Peers, p.host.Host, in)
}

// callAll returns the replies in the order of peers, and the first error.
func callAll[In, Out any](ctx context.Context, peers []*Peer, m peer.Method[In, Out], in In) ([]Out, error) {
	const atOnce = 64
	replies := make([]Out, len(peers))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, p := range peers {
		group.Go(func() (err error) {
			replies[i], err = call(ctx, p, m, in)
			return err
		})
	}
	err := group.Wait()
	return replies, err
}

// AskOthers calls a method on every other host. One that fails leaves a zero reply.
func AskOthers[In, Out any](ctx context.Context, e *Engine, m peer.Method[In, Out], in In) ([]Out, error) {
	peers, err := e.others(ctx)
	if err != nil {
		return nil, err
	}
	return callAll(ctx, peers, m, in)
}

// reached is the calls to other hosts. Each ends with that host's lease, since one
// that is frozen or cut off closes no connection.
type reached struct {
	mu    sync.Mutex
	calls map[catalog.Epoch]map[*context.CancelCauseFunc]bool
}

var errHostLost = api.Errorf(api.CodeUnavailable, "the host that had the request has left the fleet").WithHint("Send the request again.")

func (p *Peer) reach(ctx context.Context) (_ context.Context, leave func()) {
	r, epoch := &p.engine.fleet.reached, p.host.Epoch
	ctx, cancel := context.WithCancelCause(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = map[catalog.Epoch]map[*context.CancelCauseFunc]bool{}
	}
	if r.calls[epoch] == nil {
		r.calls[epoch] = map[*context.CancelCauseFunc]bool{}
	}
	r.calls[epoch][&cancel] = true
	return ctx, func() {
		cancel(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.calls[epoch], &cancel)
		if len(r.calls[epoch]) == 0 {
			delete(r.calls, epoch)
		}
	}
}

func (r *reached) check(ctx context.Context, rows *catalog.Catalog) error {
	r.mu.Lock()
	epochs := slices.Collect(maps.Keys(r.calls))
	r.mu.Unlock()
	if len(epochs) == 0 {
		return nil
	}
	ended, err := rows.Ended(ctx, epochs)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, epoch := range ended {
		for cancel := range r.calls[epoch] {
			(*cancel)(errHostLost)
		}
	}
	return err
}

// forOrg is a call about one org.
type forOrg[T any] struct {
	Org  string `json:"org"`
	Body T      `json:"body"`
}

// orgMethod is a peer.Method that an Org answers.
type orgMethod[In, Out any] = peer.Method[forOrg[In], Out]

func answer[In, Out any](e *Engine, m orgMethod[In, Out], do func(*Org, context.Context, In) (Out, error)) {
	m.Serve(e.fleet.mux, Explain, func(ctx context.Context, in forOrg[In]) (out Out, err error) {
		err = e.inOrg(ctx, in.Org, func(ctx context.Context, o *Org) (err error) {
			out, err = do(o, ctx, in.Body)
			return err
		})
		return out, err
	})
}

type none = struct{}

func (e *Engine) servePeers() {
	refreshMethod.Serve(e.fleet.mux, Explain, func(ctx context.Context, _ none) (none, error) { return none{}, e.refresh(ctx) })
	drainMethod.Serve(e.fleet.mux, Explain, e.serveDrain)
	answer(e, offerMethod, (*Org).offer)
	answer(e, moveMethod, func(o *Org, ctx context.Context, m move) (api.Branch, error) { return o.Move(ctx, m.Branch, m.Verb) })
	answer(e, saveMethod, (*Org).saveBranch)
	answer(e, pollMethod, (*Org).poll)
	answer(e, staleMethod, func(o *Org, ctx context.Context, _ none) ([]string, error) {
		if !o.rooting.TryLock() {
			return nil, nil
		}
		defer o.rooting.Unlock()
		return o.staleTemplates(ctx)
	})
	answer(e, uploadMethod, func(o *Org, ctx context.Context, _ none) (none, error) { return none{}, o.upload(ctx) })
	answer(e, witnessMethod, (*Org).witness)
	answer(e, heldMethod, (*Org).held)
}
