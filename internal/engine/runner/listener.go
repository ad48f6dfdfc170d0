package runner

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/relay"
)

// maxListeners is how many listeners a branch may have at once.
const maxListeners = 256

// Listener is a socket in a branch's machine whose connections its caller takes. It belongs to the
// branch and to no commit: each later VM of the branch listens again, as after a sleep or a rollback,
// and no fork does. It does not keep the branch awake. One goroutine may call Accept while others
// call Close.
type Listener struct {
	actor *actor
	// where has the port that the first VM listened at. It does not change once Listen has returned.
	where  guestproto.StreamOpen
	closed chan struct{}
	// reopened tells Accept that the fields below have changed.
	reopened chan struct{}

	// mu guards the fields below, and the closing of closed. It comes before actor.mu.
	mu sync.Mutex
	// inGuest is the socket in the last VM that had one, and link is that VM's.
	inGuest *guestlink.Listener
	link    *guestlink.Session
}

// Listen wakes a branch, and has it listen where the message says. An empty user is the image's. If
// the guest refuses, the error is a guestproto.ClosedError. The caller must close the Listener.
func (r *Runner) Listen(ctx context.Context, ref string, where guestproto.StreamOpen) (*Listener, error) {
	v, err := r.Visit(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer v.Leave()
	if where.User == "" {
		where.User = v.Image.User
	}
	a := v.actor
	l := &Listener{actor: a, where: where, closed: make(chan struct{}), reopened: make(chan struct{}, 1)}
	a.retain()
	// As an action, this cannot miss the start of a VM.
	err = a.withMachine(ctx, func(ctx context.Context) error {
		port, err := l.openIn(ctx, a.machine)
		if err != nil {
			return err
		}
		l.where.Port = port
		return l.register()
	})
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Port returns the port that the guest listens at, or 0 for a Unix socket.
func (l *Listener) Port() int { return int(l.where.Port) }

// ErrListenerClosed is the error of Accept after Close.
var ErrListenerClosed = errors.New("the listener is closed")

// register adds the listener to its branch's.
func (l *Listener) register() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.actor
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case l.isClosed():
		return ErrListenerClosed
	case len(a.listeners) >= maxListeners:
		return api.Errorf(api.CodePortUnavailable, "the branch already has %d remote forwards and agents", maxListeners).
			WithHint("End some of its SSH connections.")
	}
	a.listeners = append(a.listeners, l)
	return nil
}

func (l *Listener) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

// openIn has a VM listen, and returns the port.
func (l *Listener) openIn(ctx context.Context, m vmhost.VM) (port uint16, err error) {
	inGuest, err := m.Link().Listen(ctx, l.where)
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed() {
		inGuest.Close()
		return 0, ErrListenerClosed
	}
	l.inGuest = inGuest
	l.link = m.Link()
	select {
	case l.reopened <- struct{}{}:
	default:
	}
	return inGuest.Port, nil
}

// Accept waits for a connection, through sleeps too, until the listener is closed. It returns the
// connection, which is as from Visit.Open, and the address that a TCP connection comes from.
func (l *Listener) Accept(ctx context.Context) (relay.Conn, netip.AddrPort, error) {
	for {
		l.mu.Lock()
		inGuest, link := l.inGuest, l.link
		l.mu.Unlock()
		stream, from, err := inGuest.Accept(ctx)
		if err == nil {
			return newGuestStream(l.actor, link, stream), from, nil
		}
		inGuest.Close()
		select {
		case <-l.reopened:
		case <-l.closed:
			return nil, netip.AddrPort{}, ErrListenerClosed
		}
	}
}

// Close frees the address before any command that starts later. The connections that Accept has
// returned go on. Close may be called more than once.
func (l *Listener) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed() {
		return
	}
	close(l.closed)
	if l.inGuest != nil {
		l.inGuest.Close()
	}
	a := l.actor
	defer a.done()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listeners = slices.DeleteFunc(a.listeners, func(other *Listener) bool { return other == l })
}

// reopenListeners has a new VM of the branch listen where the earlier ones did, once it is ready.
// Only actions call it.
func (a *actor) reopenListeners(m vmhost.VM) {
	a.mu.Lock()
	listeners := slices.Clone(a.listeners)
	a.mu.Unlock()
	a.listenersReopened = nil
	if len(listeners) == 0 {
		return
	}
	reopened := make(chan struct{})
	a.listenersReopened = reopened
	a.background(func() {
		defer close(reopened)
		ctx := a.orgContext()
		if m.Ready(ctx) != nil {
			return
		}
		for _, l := range listeners {
			if _, err := l.openIn(ctx, m); err != nil && !errors.Is(err, ErrListenerClosed) {
				a.logger.Warn("cannot listen in the guest again", "port", l.Port(), "error", err)
			}
		}
	})
}

// awaitListeners waits for the end of reopenListeners, so that the command or the keys that woke the
// branch find its listeners. Only actions call it.
func (a *actor) awaitListeners(ctx context.Context) error {
	if a.listenersReopened == nil {
		return nil
	}
	select {
	case <-a.listenersReopened:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
