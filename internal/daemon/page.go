package daemon

import (
	"context"
	"net/http"

	"github.com/ramet-vm/ramet/api"
)

// The page takes the first free loopback port in this range.
const (
	firstPagePort = 7701
	lastPagePort  = 7715
)

// pageServer serves the web page on the loopback, from the first time that its URL is asked for. A
// daemon with --listen never starts it, since the page is served on that address.
type pageServer struct {
	onDemandServer
	handler http.Handler
}

// url returns the page's origin, and starts the server if need be.
func (p *pageServer) url() (string, error) {
	if d := p.daemon; d.apiListener != nil {
		return d.originOf(tcpAddress(d.apiListener), d.usesTLS()).String(), nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := context.Cause(p.requests); err != nil {
		return "", err
	}
	if p.listener == nil {
		listener, err := p.daemon.origins.listenForPage(p.requests)
		if err != nil {
			return "", api.Errorf(api.CodePortUnavailable, "no port from %d to %d is free for the page: %v", firstPagePort, lastPagePort, err).
				WithHint("Free one, or run `ramet serve --listen PORT`.")
		}
		p.start("the page", listener, p.handler)
		p.daemon.log.Info("serving the page", "url", "http://"+listener.Addr().String())
	}
	return "http://" + p.listener.Addr().String(), nil
}
