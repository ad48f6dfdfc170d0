package engine

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/relay"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// maxPorts is stated in docs/limits.md.
const maxPorts = 64

type portKey struct {
	branch string
	port   int
}

func checkPort(port int) error {
	if port < 1 || port > 65535 {
		return invalid("%d is not a port", port).WithHint("Use 1 to 65535.")
	}
	return nil
}

// Publish has the host listen for a guest's port, until Unpublish or the release.
func (o *Org) Publish(ctx context.Context, ref string, port int, req api.PublishRequest) (published api.Port, err error) {
	address, err := netip.ParseAddrPort(cmp.Or(req.Address, "127.0.0.1:0"))
	if err != nil {
		return published, invalid("%.200q is not an address to listen on", req.Address).WithHint("Write IP:PORT, such as 127.0.0.1:8080 or 0.0.0.0:80.")
	}
	if err := checkPort(port); err != nil {
		return published, err
	}
	if !o.terms.Load().Trusted && req.Address != "" {
		return published, api.Errorf(api.CodeForbidden, "only a trusted org chooses the host's address").WithHint("Leave the address out, or use `ramet forward`.")
	}
	_, err = o.amend(ctx, ref, func(row *catalog.Branch) error {
		if i := slices.IndexFunc(row.Ports, func(p api.Port) bool { return p.Port == port }); i >= 0 {
			if published = row.Ports[i]; req.Address != "" && address.String() != published.Address {
				return api.Errorf(api.CodePortUnavailable, "port %d is already published at %s", port, published.Address).WithHint("Unpublish it first.")
			}
			_, err := o.listen(row.ID, published) // in case the daemon's start could not
			return err
		}
		if len(row.Ports) == maxPorts {
			return invalid("the branch already publishes %d ports", maxPorts).WithHint("Unpublish one, or use `ramet forward`.")
		}
		listening, err := o.listen(row.ID, api.Port{Port: port, Address: address.String()})
		published, row.Ports = listening, append(slices.Clone(row.Ports), listening)
		return err
	})
	return published, err
}

// Unpublish closes a published port, and its connections.
func (o *Org) Unpublish(ctx context.Context, ref string, port int) error {
	_, err := o.amend(ctx, ref, func(row *catalog.Branch) error {
		kept := slices.DeleteFunc(slices.Clone(row.Ports), func(p api.Port) bool { return p.Port == port })
		if len(kept) == len(row.Ports) {
			return api.Errorf(api.CodeNotFound, "port %d is not published", port).WithHint("`ramet show %s` lists those that are.", ref)
		}
		row.Ports = kept
		return nil
	})
	return err
}

// listen returns p with the port that the host chose.
func (o *Org) listen(id string, p api.Port) (api.Port, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.listeners[portKey{id, p.Port}] != nil {
		return p, nil
	}
	listener, err := o.bind(p.Address)
	if err != nil {
		return p, api.Errorf(api.CodePortUnavailable, "%v", err).WithHint("Choose another address, or leave the choice to the host.")
	}
	ctx, cancel := context.WithCancel(o.life)
	o.listeners[portKey{id, p.Port}] = func() {
		cancel()
		_ = listener.Close()
	}
	o.workers.Go(func() {
		defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
		var clients sync.WaitGroup
		defer clients.Wait()
		relay.Accept(listener, func(conn net.Conn) { clients.Go(func() { o.forward(ctx, conn.(*net.TCPConn), id, p.Port) }) })
	})
	p.Address = listener.Addr().String()
	return p, nil
}

// bind keeps off the page's ports on every address, since one name may have several.
func (o *Org) bind(address string) (net.Listener, error) {
	if asked, _ := netip.ParseAddrPort(address); !o.cfg.LendPort(o.life, int(asked.Port())) {
		return nil, fmt.Errorf("port %d of the host is kept for the web page", asked.Port())
	}
	for {
		listener, err := new(net.ListenConfig).Listen(o.life, "tcp", address)
		if err != nil || o.cfg.LendPort(o.life, listener.Addr().(*net.TCPAddr).Port) {
			return listener, err
		}
		// It is held meanwhile, so that the host chooses another.
		defer listener.Close()
	}
}

func (o *Org) forward(ctx context.Context, client relay.Conn, id string, port int) {
	guest, err := o.Dial(ctx, id, "", port)
	if err != nil {
		relay.Abort(client)
		return
	}
	relay.JoinWithin(ctx, client, guest)
}

// keepPorts closes the listeners of a branch that its row does not name.
func (o *Org) keepPorts(row catalog.Branch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, stop := range o.listeners {
		if key.branch == row.ID && !slices.ContainsFunc(row.Ports, func(p api.Port) bool { return p.Port == key.port }) {
			stop()
			delete(o.listeners, key)
		}
	}
}
