package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// maxRememberedPorts is how many ports each list of a portHistory keeps. The oldest is dropped first.
const maxRememberedPorts = 64

// portHistory records who has had which of the host's ports, oldest first. Its JSON is stored.
type portHistory struct {
	// Page lists the ports on which the web page has been served.
	Page []int `json:"page"`
	// Guests lists the ports that guests have had, but only those that the page could choose by itself.
	Guests []int `json:"guests"`
}

const portHistorySetting catalog.Setting[portHistory] = "port-use"

// origins keeps the web page and the guests' published ports off each other's ports. It remembers
// past use too, since a browser trusts an origin for longer than a daemon lives.
type origins struct {
	// The history is stored in the default org, under hostID, which is empty for a standalone host.
	org    *catalog.Org
	hostID string
	log    *slog.Logger

	// mu guards history, and is held while the history is stored.
	mu      sync.Mutex
	history portHistory
}

// readOrigins loads this host's history, and adds the API's port, on which the page is served too.
func (d *Daemon) readOrigins(ctx context.Context) (*origins, error) {
	org, err := d.catalog.Org(ctx, api.DefaultOrg)
	if err != nil {
		return nil, err
	}
	history, err := portHistorySetting.Get(ctx, org, d.hostID())
	if err != nil {
		return nil, err
	}
	o := &origins{org: org, hostID: d.hostID(), log: d.log, history: history}
	if d.apiListener != nil {
		o.remember(ctx, &o.history.Page, tcpAddress(d.apiListener).Port)
	}
	return o, nil
}

// remember adds a port to one of the history's lists, and stores the history. The caller holds o.mu,
// unless nobody else can reach o yet.
func (o *origins) remember(ctx context.Context, ports *[]int, port int) {
	if slices.Contains(*ports, port) {
		return
	}
	*ports = append(*ports, port)
	if excess := len(*ports) - maxRememberedPorts; excess > 0 {
		*ports = (*ports)[excess:]
	}
	// A failure is only logged, since a full disk must not keep the daemon from starting.
	if err := portHistorySetting.Put(ctx, o.org, o.hostID, o.history); err != nil {
		o.log.Error("cannot keep the page and guests apart after a restart", "port", port, "error", err)
	}
}

// lendToGuest reports whether a guest may have a port. If it may, the page will not choose that port.
func (o *origins) lendToGuest(ctx context.Context, port int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if slices.Contains(o.history.Page, port) {
		return false
	}
	if firstPagePort <= port && port <= lastPagePort {
		o.remember(ctx, &o.history.Guests, port)
	}
	return true
}

// listenForPage takes the first free port of the page's range that no guest has had.
func (o *origins) listenForPage(ctx context.Context) (net.Listener, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	lastErr := errors.New("guests have had them all")
	for port := firstPagePort; port <= lastPagePort; port++ {
		if slices.Contains(o.history.Guests, port) {
			continue
		}
		listener, err := listenOnLoopback(ctx, port, port)
		if err == nil {
			o.remember(ctx, &o.history.Page, port)
			return listener, nil
		}
		lastErr = err
	}
	return nil, lastErr
}
