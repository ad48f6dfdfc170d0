package daemon

import (
	"context"
	"net"
	"net/http"

	"github.com/ramet-vm/ramet/api"
)

// docs/web.md states these.
const (
	firstPagePort = 7701
	lastPagePort  = 7715
)

// pageListener serves the page on the loopback, from its first use, for a daemon
// that has no other TCP listener.
type pageListener struct {
	lateServer
	handler http.Handler
	origin  string
}

func (p *pageListener) url() (string, error) {
	if p.daemon.public != nil {
		return p.daemon.originOf(p.daemon.public.Addr().(*net.TCPAddr), true).String(), nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := context.Cause(p.calls); err != nil || p.listener != nil {
		return p.origin, err
	}
	listener, err := p.daemon.origins.listenForPage(p.calls)
	if err != nil {
		return "", api.Errorf(api.CodePortUnavailable, "no port from %d to %d is free for the page: %v", firstPagePort, lastPagePort, err).
			WithHint("Free one, or run `ramet serve --listen PORT`.")
	}
	p.start("the page", listener, p.handler)
	p.origin = "http://" + listener.Addr().String()
	p.daemon.log.Info("serving the page", "url", p.origin)
	return p.origin, nil
}
