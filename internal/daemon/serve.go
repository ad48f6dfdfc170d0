package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/frontend/httpapi"
	"github.com/ramet-vm/ramet/internal/frontend/sshd"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/web"
)

// rejoinDelay is the pause between a host's attempts to join its fleet again.
const rejoinDelay = time.Second

// Run opens a daemon, and serves until ctx ends or a caller stops it. It calls opened once, with the
// result of the first Open. A fleet's host that loses its lease joins again as soon as it can.
func Run(ctx context.Context, cfg Config, log *slog.Logger, opened func(error)) error {
	d, err := Open(ctx, cfg, log)
	opened(err)
	if err != nil {
		return err
	}
	for {
		err := d.Serve(ctx)
		if !errors.Is(err, catalog.ErrLeaseLost) || ctx.Err() != nil {
			return err
		}
		log.Error("lost the lease, and stopped every machine")
		d, err = reopen(ctx, cfg, log)
		if err != nil && ctx.Err() != nil {
			// The daemon was told to stop, and it has no machine left to hibernate.
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// reopen calls Open again and again while the fleet's Postgres or S3 is unavailable, until ctx ends.
func reopen(ctx context.Context, cfg Config, log *slog.Logger) (*Daemon, error) {
	for {
		d, err := Open(ctx, cfg, log)
		code := api.CodeOf(err)
		unavailable := code == api.CodeUnavailable || code == api.CodeStoreUnavailable
		if !unavailable || ctx.Err() != nil {
			return d, err
		}
		log.Warn("cannot join the fleet again yet", "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(rejoinDelay):
		}
	}
}

// Serve answers requests until a caller stops the daemon or ctx ends, and in both cases hibernates
// every branch. It also returns if a listener fails, the home is deleted or the host loses its
// lease. The daemon is closed when Serve returns.
func (d *Daemon) Serve(ctx context.Context) error {
	// Requests get a context that outlives ctx, since they may go on while the branches hibernate.
	requests, endRequests := context.WithCancelCause(context.WithoutCancel(ctx))
	defer endRequests(nil)
	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()

	page := &pageServer{onDemandServer: onDemandServer{daemon: d, requests: requests}}
	e2b := d.startE2B(requests)
	sshServer := &sshd.Server{
		Gate:    d.engine.Gate,
		Router:  d.router(),
		Log:     d.log,
		HostKey: func(ctx context.Context) (ssh.Signer, error) { return tenant.HostKey(ctx, d.catalog) },
	}
	handlers := httpapi.New(httpapi.Config{
		Engine:  d.engine,
		Router:  d.router(),
		SSH:     sshServer,
		Log:     d.log,
		Status:  d.status,
		Backup:  d.backup,
		Rotate:  d.rotateKey,
		E2BEnv:  e2b.env,
		Page:    web.Files(),
		PageURL: page.url,
		Stop: func(ctx context.Context) error {
			if err := d.engine.Stop(context.WithoutCancel(ctx)); err != nil {
				return err
			}
			stopServing()
			return nil
		},
	})
	page.handler = handlers.Public
	var peerHandler http.Handler
	if d.fleet != nil {
		peerHandler = d.fleet.PeerHandler(map[fleet.Front]http.Handler{
			fleet.FrontCaller: handlers.Peer,
			fleet.FrontAPI:    handlers.Public,
			fleet.FrontE2B:    e2b.handler,
		})
	}
	servers, failed := d.startHTTPServers(requests, map[net.Listener]http.Handler{
		d.socket:       handlers.Operator,
		d.apiListener:  handlers.Public,
		d.peerListener: peerHandler,
	})
	d.log.Info("listening",
		"home", d.cfg.Home, "pid", os.Getpid(), "version", d.cfg.Version, "driver", d.drivers.Checks[0].Detail)
	if d.apiListener != nil {
		d.log.Info("serving keys", "url", d.apiURL())
	}
	if file := d.caFile(); file != "" {
		d.log.Info("clients set RAMET_CA_FILE to a copy of this file", "ca_file", file)
	}
	var workers sync.WaitGroup
	if d.fleet != nil {
		workers.Go(func() { d.fleet.RunUpkeep(requests) })
	}
	if d.sshListener != nil {
		d.log.Info("serving SSH", "address", d.sshListener.Addr().String())
		workers.Go(func() { sshServer.Listen(requests, d.sshListener) })
	}

	err := d.awaitStop(requests, serving.Done(), failed)

	endRequests(fault.ErrStopping)
	for _, server := range servers {
		server.stop()
	}
	page.stop()
	e2b.stop()
	workers.Wait()
	d.log.Info("stopped")
	return errors.Join(err, d.close())
}

// startHTTPServers serves each handler on its listener, and skips a nil listener. The channel
// receives the error of each server that ends.
func (d *Daemon) startHTTPServers(requests context.Context, handlers map[net.Listener]http.Handler) ([]*httpServer, <-chan error) {
	var servers []*httpServer
	failed := make(chan error, len(handlers))
	for listener, handler := range handlers {
		if listener == nil {
			continue
		}
		server := newHTTPServer(requests, handler, d.log)
		servers = append(servers, server)
		go func() { failed <- server.Serve(listener) }()
	}
	return servers, failed
}

// awaitStop watches the home until the daemon has to end, and returns the reason. If stop is closed,
// it hibernates every branch, and returns nil if that worked.
func (d *Daemon) awaitStop(requests context.Context, stop <-chan struct{}, failed <-chan error) error {
	for {
		select {
		case err := <-failed:
			return err
		case <-d.leaseCtx.Done():
			return context.Cause(d.leaseCtx)
		case <-stop:
			return d.engine.Stop(requests)
		case <-time.After(homeCheckInterval):
			if err := d.socket.check(requests, d.log); err != nil {
				return err
			}
		}
	}
}

// status returns the part of `ramet status` that describes the daemon and its host.
func (d *Daemon) status() api.Status {
	fingerprint := d.drivers.All[0].Info().Fingerprint
	status := api.Status{
		PID:          os.Getpid(),
		Version:      d.cfg.Version,
		Home:         d.cfg.Home,
		URL:          d.apiURL(),
		CAFile:       d.caFile(),
		Driver:       fingerprint.VMM,
		DriverReason: d.drivers.Reason,
		VMMVersion:   fingerprint.Version,
		Accelerator:  fingerprint.Accelerator,
		Host:         d.hostID(),
		Region:       d.cfg.Region,
		Notices:      []string{},
		StartedAt:    d.started,
	}
	if d.fleet != nil {
		status.Store = new(d.fleet.StoreTraffic())
	}
	if d.sshListener != nil {
		status.SSH = d.sshListener.Addr().String()
	}
	for _, check := range d.drivers.Checks {
		if check.Status != api.CheckOK {
			status.Notices = append(status.Notices, check.Detail)
		}
	}
	if err := d.engine.Admission.CheckDisk(); err != nil {
		status.Notices = append(status.Notices, err.Error())
	}
	return status
}
