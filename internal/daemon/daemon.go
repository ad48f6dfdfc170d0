// Package daemon puts a running Ramet together: it locks a home (the state folder), chooses a VMM,
// opens the catalog or joins a fleet, starts the engine, and serves the front ends. It decides
// nothing about branches.
//
// Start with Open in daemon.go and Serve in serve.go. settings.go declares the environment's
// variables. The package also holds the work on a home as a whole: Doctor, MoveIntoFleet, backups,
// RestoreBackup and the master key.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/fleet/jobs"
	"github.com/ramet-vm/ramet/internal/fleet/lease"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/trust"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Daemon is a home that is locked, recovered and listening. Open sets all of its fields, and nothing
// changes them afterwards.
type Daemon struct {
	cfg     Config
	log     *slog.Logger
	started time.Time
	lock    *homeLock
	drivers Drivers
	catalog *catalog.Catalog
	engine  *engine.Engine
	origins *origins

	// socket is the operator's way in. Whoever can open it needs no key.
	socket *homeSocket
	// Each of these listeners is nil unless the Config gives it an address.
	apiListener, sshListener, e2bListener net.Listener
	// certificate is nil unless apiListener and e2bListener use TLS.
	certificate *serverCertificate

	// fleet, lease and peerListener are nil unless the host is in a fleet.
	fleet        *fleet.Host
	lease        *lease.Lease
	peerListener net.Listener
	// leaseCtx ends when the host loses its lease or the daemon closes. endLease ends it.
	leaseCtx context.Context
	endLease context.CancelCauseFunc

	// closers undo the steps of Open. They run in reverse order.
	closers []func() error
}

// Open locks a home, recovers its branches and opens the listeners. The caller must then call Serve,
// which closes the daemon at its end. Every error of Open is an *api.Error.
func Open(ctx context.Context, cfg Config, log *slog.Logger) (*Daemon, error) {
	// A standalone home keeps working on demand while the fleet's variables are set, as they are just
	// before `ramet fleet move`. An error of readFormat comes up again in readHome.
	if version, _ := readFormat(cfg.Home); cfg.StartedOnDemand && version == standaloneHome {
		cfg.Fleet = FleetConfig{}
	}
	d := &Daemon{cfg: cfg, log: log, started: time.Now().UTC()}
	d.leaseCtx, d.endLease = context.WithCancelCause(context.Background())
	if err := d.open(ctx); err != nil {
		if ctx.Err() != nil {
			err = api.Errorf(api.CodeInterrupted, "the start was interrupted: %v", err).WithHint("Start it again.")
		}
		return nil, fault.Explain(errors.Join(err, d.close()))
	}
	return d, nil
}

// open takes the steps of Open in order. The checks of the host come before any step that writes the
// home's state, and the socket comes last, since clients take it to mean that the daemon is ready.
func (d *Daemon) open(ctx context.Context) (err error) {
	if err := d.claimHome(ctx); err != nil {
		return err
	}
	if err := d.cfg.checkAgent(); err != nil {
		return err
	}
	if err := d.listenTCP(ctx); err != nil {
		return err
	}
	outside := cmp.Or(d.cfg.Network, network.NewHost(d.cfg.NameServer, d.cfg.Private))
	backend, err := d.openBackend(ctx, outside)
	if err != nil {
		return err
	}
	d.drivers = backend.Drivers
	space, err := d.openStorage(ctx)
	if err != nil {
		return err
	}
	if err := d.startTLS(ctx); err != nil {
		return err
	}
	if d.origins, err = d.readOrigins(ctx); err != nil {
		return err
	}
	if err := d.startEngine(ctx, backend, outside, space); err != nil {
		return err
	}
	d.socket, err = listenInHome(ctx, d.lock)
	return err
}

// claimHome checks that the daemon can use the home, and locks it.
func (d *Daemon) claimHome(ctx context.Context) (err error) {
	if err := d.cfg.Fleet.check(); err != nil {
		return err
	}
	// This check comes before the lock, so that a refused home is left without even a lock file.
	if _, err := d.cfg.readHome(); err != nil {
		return err
	}
	if d.lock, err = lockHome(d.cfg.Home); err != nil {
		return err
	}
	d.onClose(d.lock.Close)
	// The catalog is checked under the lock, since another daemon might otherwise be creating it.
	_, err = d.cfg.inspectHome(ctx)
	return err
}

// openStorage sets d.catalog to the home's own catalog, or joins the fleet and uses the fleet's. It
// returns the keeper of the home's reserve of disk space.
func (d *Daemon) openStorage(ctx context.Context) (*vfs.Space, error) {
	masterKeys, err := d.cfg.initHome()
	if err != nil {
		return nil, err
	}
	space := &vfs.Space{Reserve: filepath.Join(d.cfg.Home, reserveName)}
	space.MakeRoom(repo.CatalogRoom)
	if d.cfg.Fleet.enabled() {
		err = d.joinFleet(ctx, masterKeys, space)
	} else {
		err = d.openOwnCatalog(ctx, masterKeys, space)
	}
	if err != nil {
		return nil, err
	}
	removeScratch(d.cfg.Home)
	space.Refill()
	return space, nil
}

func (d *Daemon) openOwnCatalog(ctx context.Context, masterKeys []seal.Key, space *vfs.Space) (err error) {
	d.catalog, err = catalog.OpenSQLite(ctx, filepath.Join(d.cfg.Home, catalogName), masterKeys...)
	if err != nil {
		return err
	}
	d.onClose(d.catalog.Close)
	// The note would be wrong after a rotation. If this removal fails, the next start tries again.
	_ = os.Remove(filepath.Join(d.cfg.Home, neededKeyName))
	d.catalog.MakeRoom = func() { space.MakeRoom(repo.CatalogRoom) }
	return nil
}

// startEngine recovers the branches, and in a fleet also starts the background jobs.
func (d *Daemon) startEngine(ctx context.Context, backend Backend, outside *network.Host, space *vfs.Space) (err error) {
	cfg := d.cfg
	dir := filepath.Join(cfg.Home, orgsName)
	var deployment engine.Deployment = engine.OnDisk(dir, space)
	if d.fleet != nil {
		dir = filepath.Join(cfg.Home, spoolName)
		deployment = d.fleet
	}
	d.engine, err = engine.New(ctx, engine.Config{
		Host:       backend.Host,
		Network:    outside,
		Catalog:    d.catalog,
		Dir:        dir,
		Deployment: deployment,
		Pages:      store.NewCache(cfg.PageCache),
		Admission:  admission.Config{Overcommit: cfg.Overcommit, MinFree: cfg.MinFree, GPUs: cfg.GPUs, Space: space, Region: cfg.Region},
		GCInterval: cfg.GCInterval,
		Builds:     backend.Builds,
		Agent:      cfg.Agent,
		Log:        d.log,
		LendPort:   d.origins.lendToGuest,

		AllowPlaintext: cfg.AllowPlaintext,
		Certificates:   trust.ThisHost(),
	})
	if err != nil {
		return err
	}
	d.onClose(d.engine.Close)
	if d.fleet == nil {
		return nil
	}
	// Once the lease is lost, other hosts may take over the branches, so their VMs must stop at once.
	context.AfterFunc(d.leaseCtx, d.engine.Halt)
	stopJobs, err := jobs.Start(d.leaseCtx, d.catalog, d.engine.Orgs, d.fleet, cfg.GCInterval, d.log)
	if err != nil {
		return err
	}
	d.onClose(stopJobs)
	return nil
}

// onClose adds a function that close runs before all that were added earlier.
func (d *Daemon) onClose(closer func() error) { d.closers = append(d.closers, closer) }

// close runs every closer, even after a failure, and returns all of their errors.
func (d *Daemon) close() (err error) {
	defer d.endLease(nil)
	for _, closer := range slices.Backward(d.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
