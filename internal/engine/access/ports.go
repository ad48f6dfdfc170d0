package access

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/engine/workers"
	"github.com/ramet-vm/ramet/internal/relay"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// maxPorts is how many ports a branch may publish.
const maxPorts = 64

// PortsConfig is what Ports works with.
type PortsConfig struct {
	Runner  *runner.Runner
	Tunnels *Tunnels
	Workers *workers.Group
	Log     *slog.Logger
	// IsTrusted reports whether the org may choose addresses of the host.
	IsTrusted func() bool
	// LendPort reports whether a guest may be published at a port of the host.
	LendPort func(ctx context.Context, port int) bool
}

// Ports listens on the host for the published ports of an org's branches. As a runner.Observer, it
// keeps its listeners in step with the branches' rows. It is safe for concurrent use.
type Ports struct {
	cfg PortsConfig

	// mu guards listeners. The Runner never lets two changes of one branch overlap, so a listener is
	// opened outside the lock.
	mu        sync.Mutex
	listeners map[guestPort]func() // Each function closes a listener and its connections.
}

type guestPort struct {
	branch string
	port   int
}

// NewPorts returns a Ports without listeners. The caller must have the Runner tell it of changes.
func NewPorts(cfg PortsConfig) *Ports { return &Ports{cfg: cfg, listeners: map[guestPort]func(){}} }

// Publish has the host listen for a guest's port, until Unpublish or the branch's release.
func (p *Ports) Publish(ctx context.Context, ref string, port int, req api.PublishRequest) (published api.Port, err error) {
	address, err := netip.ParseAddrPort(cmp.Or(req.Address, "127.0.0.1:0"))
	if err != nil {
		return published, fault.Invalid("%.200q is not an address to listen on", req.Address).
			WithHint("Write IP:PORT, such as 127.0.0.1:8080 or 0.0.0.0:80.")
	}
	if err := validate.Port(port); err != nil {
		return published, err
	}
	if req.Address != "" && !p.cfg.IsTrusted() {
		return published, api.Errorf(api.CodeForbidden, "only a trusted org chooses the host's address").
			WithHint("Leave the address out, or use `ramet forward`.")
	}
	_, err = p.cfg.Runner.ChangeRow(ctx, ref, func(row *catalog.Branch) (err error) {
		if i := indexOfPort(*row, port); i >= 0 {
			published = row.Ports[i]
			if req.Address != "" && address.String() != published.Address {
				return api.Errorf(api.CodePortUnavailable, "port %d is already published at %s", port, published.Address).
					WithHint("Unpublish it first.")
			}
			// The address may have been taken when the daemon started, and be free now.
			_, err = p.listen(row.ID, published)
			return err
		}
		if len(row.Ports) == maxPorts {
			return fault.Invalid("the branch already publishes %d ports", maxPorts).
				WithHint("Unpublish one, or use `ramet forward`.")
		}
		if published, err = p.listen(row.ID, api.Port{Port: port, Address: address.String()}); err != nil {
			return err
		}
		row.Ports = append(slices.Clone(row.Ports), published)
		return nil
	})
	return published, err
}

// Unpublish closes a published port, and its connections.
func (p *Ports) Unpublish(ctx context.Context, ref string, port int) error {
	_, err := p.cfg.Runner.ChangeRow(ctx, ref, func(row *catalog.Branch) error {
		i := indexOfPort(*row, port)
		if i < 0 {
			return api.Errorf(api.CodeNotFound, "port %d is not published", port).
				WithHint("`ramet show %s` lists those that are.", ref)
		}
		row.Ports = slices.Delete(slices.Clone(row.Ports), i, i+1)
		return nil
	})
	return err
}

// indexOfPort returns -1 if the branch does not publish the port.
func indexOfPort(row catalog.Branch, port int) int {
	return slices.IndexFunc(row.Ports, func(published api.Port) bool { return published.Port == port })
}

// BranchArrived listens for the ports that a branch had published.
func (p *Ports) BranchArrived(row catalog.Branch) {
	for _, port := range row.Ports {
		if _, err := p.listen(row.ID, port); err != nil {
			p.cfg.Log.Error("cannot publish a port", "branch", row.ID, "error", err)
		}
	}
}

// BranchChanged closes the listeners of a branch that its row does not name.
func (p *Ports) BranchChanged(row catalog.Branch) {
	var stale []func()
	p.mu.Lock()
	for key, closeListener := range p.listeners {
		if key.branch == row.ID && indexOfPort(row, key.port) < 0 {
			stale = append(stale, closeListener)
			delete(p.listeners, key)
		}
	}
	p.mu.Unlock()
	for _, closeListener := range stale {
		closeListener()
	}
}

// BranchLeft closes all of a branch's listeners.
func (p *Ports) BranchLeft(id string) { p.BranchChanged(catalog.Branch{ID: id}) }

// listen starts to listen for a branch's port, unless it already does. It returns the port with the
// address that the host chose.
func (p *Ports) listen(branch string, port api.Port) (api.Port, error) {
	key := guestPort{branch: branch, port: port.Port}
	p.mu.Lock()
	_, listening := p.listeners[key]
	p.mu.Unlock()
	if listening {
		return port, nil
	}
	listener, err := p.bind(port.Address)
	if err != nil {
		return port, api.Errorf(api.CodePortUnavailable, "%v", err).
			WithHint("Choose another address, or leave the choice to the host.")
	}
	ctx, cancel := context.WithCancel(p.cfg.Workers.Context())
	p.cfg.Workers.Go(func() { p.serve(ctx, listener, key) })

	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners[key] = func() {
		cancel()
		// Closing it here too makes the address free by the time that the call returns.
		_ = listener.Close()
	}
	port.Address = listener.Addr().String()
	return port, nil
}

// bind listens at an address. It keeps off the web page's ports on every address, since one name may
// have several addresses.
func (p *Ports) bind(address string) (net.Listener, error) {
	ctx := p.cfg.Workers.Context()
	if asked, _ := netip.ParseAddrPort(address); !p.cfg.LendPort(ctx, int(asked.Port())) {
		return nil, fmt.Errorf("port %d of the host is kept for the web page", asked.Port())
	}
	for {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil || p.cfg.LendPort(ctx, listener.Addr().(*net.TCPAddr).Port) {
			return listener, err
		}
		// The port stays taken until bind returns, so that the host chooses another.
		defer listener.Close()
	}
}

// serve joins each of a listener's clients to a guest's port, until ctx ends.
func (p *Ports) serve(ctx context.Context, listener net.Listener, to guestPort) {
	stopWatching := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stopWatching()
	var clients sync.WaitGroup
	defer clients.Wait()
	relay.Accept(listener, func(conn net.Conn) {
		client := conn.(*net.TCPConn)
		clients.Go(func() {
			guest, err := p.cfg.Tunnels.Dial(ctx, to.branch, "", to.port)
			if err != nil {
				relay.Abort(client)
				return
			}
			relay.JoinWithin(ctx, client, guest)
		})
	})
}
