package daemon

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/frontend/e2b"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Without --e2b, `ramet e2b env` takes the first free loopback port in this range.
const (
	firstE2BPort = 7720
	lastE2BPort  = 7735
)

// e2bPortSetting is the loopback port that `ramet e2b env` last opened, or zero.
const e2bPortSetting catalog.Setting[int] = "e2b-port"

// e2bServer serves E2B's protocol on the address of --e2b. Without that flag, it serves on the
// loopback once the operator has run `ramet e2b env`.
type e2bServer struct {
	onDemandServer
	handler *e2b.Server
}

// startE2B returns the server, which is already listening if it has an address.
func (d *Daemon) startE2B(requests context.Context) *e2bServer {
	s := &e2bServer{
		onDemandServer: onDemandServer{daemon: d, requests: requests},
		handler:        e2b.New(requests, d.engine.Gate, d.router(), d.log),
	}
	if d.e2bListener != nil {
		s.serve(d.e2bListener)
	} else if err := s.serveOnEarlierPort(requests); err != nil {
		d.log.Warn("cannot serve E2B where it was, until the next `ramet e2b env`", "error", err)
	}
	return s
}

// serveOnEarlierPort takes the port that an earlier daemon opened, if there is one, so that the
// variables in the user's shell stay valid across a restart.
func (s *e2bServer) serveOnEarlierPort(ctx context.Context) error {
	org, err := s.daemon.catalog.Org(ctx, api.DefaultOrg)
	if err != nil {
		return err
	}
	port, err := e2bPortSetting.Get(ctx, org, s.daemon.hostID())
	if err != nil || port <= 0 {
		return err
	}
	listener, err := listenOnLoopback(ctx, port, port)
	if err != nil {
		return err
	}
	s.serve(listener)
	return nil
}

// serveOnNewPort takes a free loopback port, and records it for later daemons. The caller holds s.mu.
func (s *e2bServer) serveOnNewPort(ctx context.Context) error {
	org, err := s.daemon.catalog.Org(ctx, api.DefaultOrg)
	if err != nil {
		return err
	}
	listener, err := listenOnLoopback(ctx, firstE2BPort, lastE2BPort)
	if err != nil {
		return api.Errorf(api.CodePortUnavailable, "no port from %d to %d is free: %v", firstE2BPort, lastE2BPort, err).
			WithHint("Free one, or run `ramet serve --e2b PORT`.")
	}
	if err := e2bPortSetting.Put(ctx, org, s.daemon.hostID(), tcpAddress(listener).Port); err != nil {
		_ = listener.Close()
		return err
	}
	s.serve(listener)
	return nil
}

func (s *e2bServer) serve(listener net.Listener) {
	s.start("E2B", listener, s.handler)
	s.daemon.log.Info("serving E2B", "address", listener.Addr().String())
}

// address returns where the server listens. If it does not listen yet, it starts only if mayStart.
func (s *e2bServer) address(ctx context.Context, mayStart bool) (*net.TCPAddr, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.requests); err != nil {
		return nil, err
	}
	if s.listener == nil {
		if !mayStart {
			return nil, api.Errorf(api.CodeNotFound, "the daemon does not serve E2B's protocol").
				WithHint("Its operator turns that on with `ramet serve --e2b ADDRESS`.")
		}
		if err := s.serveOnNewPort(ctx); err != nil {
			return nil, err
		}
	}
	return tcpAddress(s.listener), nil
}

// env returns the variables that point E2B's SDKs at this daemon. secret is the caller's API key,
// and is empty for the operator, who is given the org's shared key.
func (s *e2bServer) env(r *http.Request, secret string) (map[string]string, error) {
	ctx := r.Context()
	caller := engine.CallerOf(ctx)
	isOperator := secret == ""
	address, err := s.address(ctx, isOperator)
	if err != nil {
		return nil, err
	}
	// A port that was opened on demand never has TLS.
	origin := s.daemon.originOf(address, s.daemon.e2bListener != nil && s.daemon.usesTLS())
	if isOperator {
		if secret, err = s.daemon.engine.Keys.Shared(ctx, caller.Org, "e2b"); err != nil {
			return nil, err
		}
	} else if address.IP.IsUnspecified() {
		// The listener is on every interface, so the name by which the caller reached the API works for it.
		apiHost := (&url.URL{Host: r.Host}).Hostname()
		origin.Host = net.JoinHostPort(apiHost, strconv.Itoa(address.Port))
	}
	if caller.Key.Access != api.AccessReadOnly {
		// Boot the image now, since its first boot takes longer than E2B's SDKs wait for a sandbox.
		if err := caller.Org.Images.Warm(ctx, boot.AccountImage, api.Shape{}); err != nil {
			return nil, err
		}
	}
	return map[string]string{
		"E2B_API_URL":     origin.String(),
		"E2B_SANDBOX_URL": origin.String(),
		"E2B_API_KEY":     e2b.Key(secret),
	}, nil
}

// stop returns once no handler and no background work runs. The requests' context must have ended.
func (s *e2bServer) stop() {
	s.onDemandServer.stop()
	s.handler.Wait()
}
