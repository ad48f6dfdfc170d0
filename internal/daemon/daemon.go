// Package daemon wires a home, a driver and the engine to a socket.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/fleet/jobs"
	"github.com/ramet-vm/ramet/internal/frontend/httpapi"
	"github.com/ramet-vm/ramet/internal/frontend/sshd"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	"github.com/ramet-vm/ramet/web"
)

// Daemon is a home that is open and listening.
type Daemon struct {
	cfg              Config
	log              *slog.Logger
	started          time.Time
	lock             *homeLock
	drivers          Drivers
	catalog          *catalog.Catalog
	engine           *engine.Engine
	origins          *origins
	listener         *homeSocket
	public, ssh, e2b net.Listener  // nil unless they were asked for
	fleet            *engine.Fleet // nil outside one, like peers
	peers            net.Listener
	leased           context.Context // ends if the host loses its lease
	lose             context.CancelCauseFunc
	closers          []func() error // run in reverse
}

// Open takes a home, recovers it and listens. Its errors are *api.Error.
func Open(ctx context.Context, cfg Config, log *slog.Logger) (*Daemon, error) {
	if version, _ := readFormat(cfg.Home); cfg.Unasked && version == ownHome { // it is yet to be moved
		cfg.Fleet = FleetConfig{}
	}
	d := &Daemon{cfg: cfg, log: log, started: time.Now().UTC()}
	d.leased, d.lose = context.WithCancelCause(context.Background())
	if err := d.open(ctx); err != nil {
		if ctx.Err() != nil {
			err = api.Errorf(api.CodeInterrupted, "the start was interrupted: %v", err).WithHint("Start it again.")
		}
		return nil, engine.Explain(errors.Join(err, d.close()))
	}
	return d, nil
}

func (d *Daemon) open(ctx context.Context) (err error) {
	cfg := d.cfg
	if err := cfg.Fleet.check(); err != nil {
		return err
	}
	// A home that is refused is left as it was, without even a lock file.
	if _, err := cfg.readHome(); err != nil {
		return err
	}
	if d.lock, err = lockHome(cfg.Home); err != nil {
		return err
	}
	d.closers = append(d.closers, d.lock.Close)
	if _, err := cfg.inspectHome(ctx); err != nil { // only now, when no other daemon may be making the catalog
		return err
	}
	if err := cmp.Or(cfg.checkAgent(), d.listenTCP(ctx)); err != nil {
		return err
	}
	outside := cmp.Or(cfg.Network, network.NewHost(cfg.NameServer, cfg.Private))
	backend, err := d.openBackend(ctx, outside)
	if err != nil {
		return err
	}
	d.drivers = backend.Drivers

	masters, err := cfg.openHome()
	if err != nil {
		return err
	}
	space := &vfs.Space{Reserve: filepath.Join(cfg.Home, reserveName)}
	space.Provide(engine.CatalogRoom)
	dir := filepath.Join(cfg.Home, orgsName)
	if cfg.Fleet.joins() {
		dir, err = filepath.Join(cfg.Home, spoolName), d.join(ctx, masters, space)
	} else if d.catalog, err = catalog.OpenSQLite(ctx, filepath.Join(cfg.Home, catalogName), masters...); err == nil {
		d.closers = append(d.closers, d.catalog.Close)
		d.catalog.MakeRoom = func() { space.Provide(engine.CatalogRoom) }
	}
	if err != nil {
		return err
	}
	removeScratch(cfg.Home)
	space.Refill()
	if d.origins, err = d.readOrigins(ctx); err != nil {
		return err
	}
	d.engine, err = engine.New(ctx, engine.Config{
		Host:    backend.Host,
		Network: outside,
		Catalog: d.catalog, Pages: store.NewCache(cfg.PageCache), Space: space, Overcommit: cfg.Overcommit, MinFree: cfg.MinFree, GCInterval: cfg.GCInterval,
		Dir: dir, GPUs: cfg.GPUs, Region: cfg.Region, Fleet: d.fleet, Builds: backend.Builds, Agent: cfg.Agent, Log: d.log, LendPort: d.origins.lend,
	})
	if err != nil {
		return err
	}
	d.closers = append(d.closers, d.engine.Close)
	if d.fleet != nil {
		context.AfterFunc(d.leased, d.engine.Halt)
		stop, err := jobs.Start(d.leased, d.catalog, d.engine, cfg.GCInterval, d.log)
		if err != nil {
			return err
		}
		d.closers = append(d.closers, stop)
	}
	d.listener, err = listenInHome(ctx, d.lock)
	return err
}

func (d *Daemon) close() (err error) {
	defer d.lose(nil)
	for _, closer := range slices.Backward(d.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// Serve answers until it is told to stop or ctx ends. Either way it hibernates
// every branch, and closes the daemon.
func (d *Daemon) Serve(ctx context.Context) error {
	calls, endCalls := context.WithCancelCause(context.WithoutCancel(ctx))
	defer endCalls(nil)
	serving, stopped := context.WithCancel(ctx)
	defer stopped()
	page := &pageListener{lateServer: lateServer{daemon: d, calls: calls}}
	front := d.startE2B(calls)
	handlers := httpapi.New(httpapi.Config{E2BEnv: front.env, Engine: d.engine, Status: d.status, Log: d.log, Backup: d.backup, Rotate: d.rotate, Page: web.Files(), PageURL: page.url, Stop: func(ctx context.Context) error {
		err := d.engine.Stop(context.WithoutCancel(ctx))
		if err == nil {
			stopped()
		}
		return err
	}})
	page.handler = handlers.Public
	var webs []*webServer
	failed := make(chan error, 3)
	peers := d.peerHandler(map[engine.Front]http.Handler{engine.FrontCaller: handlers.Peer, engine.FrontAPI: handlers.Public, engine.FrontE2B: front.server})
	for listener, handler := range map[net.Listener]http.Handler{d.listener: handlers.Operator, d.public: handlers.Public, d.peers: peers} {
		if listener != nil {
			web := newWebServer(calls, handler, d.log)
			webs = append(webs, web)
			go func() { failed <- web.Serve(listener) }()
		}
	}
	d.log.Info("listening", "home", d.cfg.Home, "pid", os.Getpid(), "version", d.cfg.Version, "driver", d.drivers.Checks[0].Detail)
	if d.public != nil {
		d.log.Info("serving keys", "url", d.url())
	}
	var workers sync.WaitGroup
	if d.fleet != nil {
		workers.Go(func() { d.engine.Tend(calls) })
	}
	if d.ssh != nil {
		d.log.Info("serving SSH", "address", d.ssh.Addr().String())
		workers.Go(func() { sshd.Listen(calls, d.engine, d.ssh) })
	}

	var err error
	for done := false; err == nil && !done; {
		select {
		case err = <-failed:
		case <-d.leased.Done():
			err = context.Cause(d.leased)
		case <-serving.Done():
			done, err = true, d.engine.Stop(calls)
		case <-time.After(homeCheck):
			err = d.listener.check(calls, d.log)
		}
	}
	endCalls(engine.ErrStopping)
	for _, web := range webs {
		web.end()
	}
	page.end()
	front.end()
	workers.Wait()
	d.log.Info("stopped")
	return errors.Join(err, d.close())
}

func (d *Daemon) status() api.Status {
	fp := d.drivers.All[0].Info().Fingerprint
	s := api.Status{
		PID: os.Getpid(), Version: d.cfg.Version, Home: d.cfg.Home,
		Driver: fp.VMM, DriverReason: d.drivers.Reason, VMMVersion: fp.Version, Accelerator: fp.Accelerator,
		Host: d.hostID(), Region: d.cfg.Region, Notices: []string{}, StartedAt: d.started, URL: d.url(),
	}
	if d.fleet != nil {
		s.Store = new(d.fleet.Bucket.Traffic())
	}
	if d.ssh != nil {
		s.SSH = d.ssh.Addr().String()
	}
	for _, check := range d.drivers.Checks {
		if check.Status != api.CheckOK {
			s.Notices = append(s.Notices, check.Detail)
		}
	}
	if err := d.engine.CheckDisk(); err != nil {
		s.Notices = append(s.Notices, err.Error())
	}
	return s
}
