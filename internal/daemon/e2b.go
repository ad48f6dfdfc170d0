package daemon

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/frontend/e2b"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// docs/e2b.md states these.
const (
	firstE2BPort = 7720
	lastE2BPort  = 7735
)

// e2bSetting is the loopback port that `ramet e2b env` last opened.
const e2bSetting catalog.Setting[int] = "e2b-port"

// e2bFront serves E2B's protocol: on --e2b, or else on the loopback once it was asked for.
type e2bFront struct {
	lateServer
	server *e2b.Server
}

// startE2B takes the port of earlier daemons again, so that exported variables stay good.
func (d *Daemon) startE2B(calls context.Context) *e2bFront {
	f := &e2bFront{lateServer: lateServer{daemon: d, calls: calls}, server: e2b.New(calls, d.engine, d.log)}
	if d.e2b != nil {
		f.serve(d.e2b)
		return f
	}
	org, err := d.catalog.Org(calls, api.DefaultOrg)
	var port int
	if err == nil {
		port, err = e2bSetting.Get(calls, org, d.hostID())
	}
	if port > 0 {
		var listener net.Listener
		if listener, err = listenOnLoopback(calls, port, port); err == nil {
			f.serve(listener)
		}
	}
	if err != nil {
		d.log.Warn("cannot serve E2B where it was, until the next `ramet e2b env`", "error", err)
	}
	return f
}

func (f *e2bFront) serve(listener net.Listener) {
	f.start("E2B", listener, f.server)
	f.daemon.log.Info("serving E2B", "address", listener.Addr().String())
}

func (f *e2bFront) address(ctx context.Context, mayOpen bool) (*net.TCPAddr, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := context.Cause(f.calls); err != nil {
		return nil, err
	}
	if f.listener == nil && !mayOpen {
		return nil, api.Errorf(api.CodeNotFound, "the daemon does not serve E2B's protocol").WithHint("Its operator turns that on with `ramet serve --e2b ADDRESS`.")
	}
	if f.listener == nil {
		org, err := f.daemon.catalog.Org(ctx, api.DefaultOrg)
		if err != nil {
			return nil, err
		}
		listener, err := listenOnLoopback(ctx, firstE2BPort, lastE2BPort)
		if err != nil {
			return nil, api.Errorf(api.CodePortUnavailable, "no port from %d to %d is free: %v", firstE2BPort, lastE2BPort, err).WithHint("Free one, or run `ramet serve --e2b PORT`.")
		}
		if err := e2bSetting.Put(ctx, org, f.daemon.hostID(), listener.Addr().(*net.TCPAddr).Port); err != nil {
			_ = listener.Close()
			return nil, err
		}
		f.serve(listener)
	}
	return f.listener.Addr().(*net.TCPAddr), nil
}

// env returns the variables for a caller, whose secret is empty if it is the operator.
func (f *e2bFront) env(r *http.Request, secret string) (map[string]string, error) {
	ctx, caller := r.Context(), engine.CallerOf(r.Context())
	address, err := f.address(ctx, secret == "")
	if err != nil {
		return nil, err
	}
	origin := f.daemon.originOf(address, f.daemon.e2b != nil)
	if secret == "" {
		secret, err = caller.Org.SharedKey(ctx, "e2b")
	} else if address.IP.IsUnspecified() { // it is where the caller found the API
		origin.Host = net.JoinHostPort((&url.URL{Host: r.Host}).Hostname(), strconv.Itoa(address.Port))
	}
	if err == nil && caller.Key.Access != api.AccessReadOnly { // the first boot takes longer than an SDK waits
		err = caller.Org.Warm(ctx, engine.AccountImage, api.Shape{})
	}
	return map[string]string{"E2B_API_URL": origin.String(), "E2B_SANDBOX_URL": origin.String(), "E2B_API_KEY": e2b.Key(secret)}, err
}

// end returns once nothing runs. The calls must have ended.
func (f *e2bFront) end() {
	f.lateServer.end()
	f.server.Wait()
}
