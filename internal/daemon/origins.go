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

// maxPagePorts is stated in docs/web.md.
const maxPagePorts = 64

// portUse is who has had which of the host's ports, oldest first. Its JSON is stored.
type portUse struct {
	Page   []int `json:"page"`
	Guests []int `json:"guests"` // of those that the page might take by itself
}

const portUseSetting catalog.Setting[portUse] = "port-use"

// origins keeps the page and guests off each other's ports, even those of the past:
// a browser trusts an origin for longer than a daemon lives.
type origins struct {
	org  *catalog.Org
	name string // of its row: the host's id, in a fleet
	log  *slog.Logger
	mu   sync.Mutex
	portUse
}

func (d *Daemon) readOrigins(ctx context.Context) (_ *origins, err error) {
	o := &origins{log: d.log, name: d.hostID()}
	if o.org, err = d.catalog.Org(ctx, api.DefaultOrg); err != nil {
		return nil, err
	}
	if o.portUse, err = portUseSetting.Get(ctx, o.org, o.name); err == nil && d.public != nil {
		o.add(ctx, &o.Page, d.public.Addr().(*net.TCPAddr).Port)
	}
	return o, err
}

func (o *origins) add(ctx context.Context, ports *[]int, port int) {
	if slices.Contains(*ports, port) {
		return
	}
	*ports = append((*ports)[max(0, len(*ports)+1-maxPagePorts):], port)
	if err := portUseSetting.Put(ctx, o.org, o.name, o.portUse); err != nil { // a full disk must not keep the daemon down
		o.log.Error("cannot keep the page and guests apart after a restart", "port", port, "error", err)
	}
}

// lend reports whether a guest may have a port, and notes that it has.
func (o *origins) lend(ctx context.Context, port int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if slices.Contains(o.Page, port) {
		return false
	}
	if firstPagePort <= port && port <= lastPagePort {
		o.add(ctx, &o.Guests, port)
	}
	return true
}

func (o *origins) listenForPage(ctx context.Context) (listener net.Listener, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	err = errors.New("guests have had them all")
	for port := firstPagePort; port <= lastPagePort; port++ {
		if slices.Contains(o.Guests, port) {
			continue
		}
		if listener, err = listenOnLoopback(ctx, port, port); err == nil {
			o.add(ctx, &o.Page, port)
			break
		}
	}
	return listener, err
}
