package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/fleet/jobs"
	"github.com/ramet-vm/ramet/internal/fleet/lease"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// FleetConfig is what a host needs to be one of a fleet.
type FleetConfig struct {
	Database, Store string // both are empty for a host by itself
	Peer            string // an address to serve the other hosts on, or empty for any
	Later           bool   // report a commit before its upload
	Lease           time.Duration
	CacheBytes      int64
}

func (f FleetConfig) joins() bool { return f.Database != "" }

func (f FleetConfig) check() error {
	switch {
	case f.joins() != (f.Store != ""):
		return api.Errorf(api.CodeInvalidRequest, "a fleet needs --database and --store").WithHint("Give both, or set RAMET_DATABASE and RAMET_STORE.")
	case f.joins() && !strings.HasPrefix(f.Database, "postgres://") && !strings.HasPrefix(f.Database, "postgresql://"):
		return api.Errorf(api.CodeInvalidRequest, "the database's address does not start with postgres://").WithHint("Write postgres://USER:PASSWORD@HOST/DATABASE.")
	case !f.joins() && (f.Peer != "" || f.Later):
		return api.Errorf(api.CodeInvalidRequest, "--peer and --report are for a fleet").WithHint("Add --database and --store.")
	}
	return nil
}

// The bucket's own file, and its version. docs/format.md describes it.
const (
	markName    = "fleet"
	markLine    = "ramet-fleet %d %x\n"
	markVersion = 1
)

// services are a fleet's Postgres and S3, once they are known to belong together.
type services struct {
	rows   *catalog.Catalog
	s3     *bucket.Client
	secret seal.Key
}

func (s services) Close() error { return errors.Join(s.rows.Close(), s.s3.Close()) }

var errForeignKey = api.Errorf(api.CodeStoreRefused, "the master key is not this fleet's").WithHint("Give every host the same file, in %s.", keyVariable)

// connect's services fail every call once ctx ends.
func (f FleetConfig) connect(ctx context.Context, masters []seal.Key, log *slog.Logger) (s services, err error) {
	if s.s3, err = bucket.NewClient(bucket.LocationFromEnv(f.Store)); err != nil {
		return s, err
	}
	if s.rows, err = catalog.OpenPostgres(ctx, f.Database, masters...); errors.Is(err, catalog.ErrWrongKey) {
		return s, errForeignKey
	} else if err != nil {
		return s, err
	}
	own, err := s.rows.Fleet(ctx)
	if err == nil {
		s.secret = own.Key
		err = f.checkMark(ctx, s, own, masters)
	}
	if err == nil {
		err = jobs.Prepare(ctx, s.rows, log)
	}
	if err != nil {
		return s, errors.Join(err, s.Close())
	}
	return s, nil
}

// markedSetting is there once a fleet has its place in S3.
const markedSetting catalog.Setting[string] = "store"

// checkMark keeps two fleets out of one folder, where each would collect the other's
// pages, and one fleet out of two.
func (f FleetConfig) checkMark(ctx context.Context, s services, own *catalog.Org, masters []seal.Key) error {
	marked, err := markedSetting.All(ctx, own)
	if err != nil {
		return err
	}
	found, err := s.s3.Read(ctx, markName)
	if errors.Is(err, fs.ErrNotExist) {
		if len(marked) > 0 {
			return f.errUnmarked(marked[0])
		}
		if err := f.checkNewFleet(ctx, s.s3, masters); err != nil { // or the mark would keep the right database out
			return err
		}
		found, err = s.s3.Mark(ctx, markName, markOf(own.Key))
	}
	if err != nil {
		return err
	}
	if err := f.compareMark(found, own.Key); err != nil || len(marked) > 0 {
		return err
	}
	return markedSetting.Put(ctx, own, "", f.Store)
}

func markOf(secret seal.Key) string {
	id := sha256.Sum256(append([]byte("fleet/"), secret[:]...))
	return fmt.Sprintf(markLine, markVersion, id[:16])
}

// compareMark fails unless a bucket's mark is that of the fleet with a secret.
func (f FleetConfig) compareMark(found string, secret seal.Key) error {
	var version int
	_, _ = fmt.Sscanf(found, "ramet-fleet %d", &version) // another text is another fleet's
	if version > markVersion {
		return fmt.Errorf("%s was %w", f.Store, seal.ErrNewer)
	}
	if found != markOf(secret) {
		return f.errForeignMark()
	}
	return nil
}

func (f FleetConfig) errForeignMark() error {
	return api.Errorf(api.CodeStoreRefused, "%s belongs to the fleet of another database", f.Store).WithHint("Correct --database, or give --store another prefix.")
}

func (f FleetConfig) errUnmarked(actual string) error {
	return api.Errorf(api.CodeStoreRefused, "%s does not have this fleet's pages, which were put in %s", f.Store, actual).
		WithHint("Correct --store and AWS_ENDPOINT_URL, or copy all of that folder there.")
}

// readHostID returns the home's, which it makes on first use.
func readHostID(home string) (string, error) {
	file := filepath.Join(home, hostName)
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		name, _ := os.Hostname() // the rest is enough
		name, _, _ = strings.Cut(name, ".")
		text = []byte(strings.ToLower(strings.TrimPrefix(name+"-"+rand.Text()[:5], "-")) + "\n")
		err = vfs.Replace(vfs.OS{}, file, text)
	}
	return strings.TrimSpace(string(text)), err
}

// hostID is empty outside a fleet.
func (d *Daemon) hostID() string {
	if d.fleet == nil {
		return ""
	}
	return d.fleet.Lease.Host().ID
}

// join takes a lease, and sets the catalog and the fleet.
func (d *Daemon) join(ctx context.Context, masters []seal.Key, space *vfs.Space) error {
	cfg := d.cfg.Fleet
	defer context.AfterFunc(ctx, func() { d.lose(context.Cause(ctx)) })()
	s, err := cfg.connect(d.leased, masters, d.log)
	if err != nil {
		return err
	}
	d.catalog, d.closers = s.rows, append(d.closers, s.Close)
	if err := cfg.checkNewFleet(ctx, s.s3, masters); err != nil {
		return err
	}
	f := &engine.Fleet{Later: cfg.Later}
	if f.Peers, err = peer.New(s.secret[:]); err != nil {
		return err
	}
	d.closers = append(d.closers, f.Peers.Close)
	host := api.Host{Region: d.cfg.Region, Version: d.cfg.Version, JoinedAt: time.Now().UTC()}
	for _, driver := range d.drivers.All {
		host.Fingerprints = append(host.Fingerprints, driver.Info().Fingerprint)
	}
	if host.ID, err = readHostID(d.cfg.Home); err != nil {
		return err
	}
	listener, err := d.listenAt(ctx, "--peer", cmp.Or(cfg.Peer, net.JoinHostPort(s.rows.LocalIP().String(), "0")), "10.0.0.5:7730")
	if err != nil {
		return err
	}
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = s.rows.LocalIP()
	}
	d.peers, host.Address = f.Peers.Listen(listener), address.String()
	if f.Lease, err = lease.Take(ctx, s.rows, host, cfg.Lease, d.lose, d.log); err != nil {
		return err
	}
	d.closers = append(d.closers, f.Lease.Close)
	owed, err := s.rows.OnlyOn(ctx, host.ID)
	if err != nil {
		return err
	}
	branches, spool := slices.Collect(maps.Values(owed)), filepath.Join(d.cfg.Home, spoolName)
	files, err := vfs.NewMeter(spool, space)
	if err != nil {
		return err
	}
	f.Bucket, err = bucket.Open(d.leased, bucket.Config{
		Client: s.s3, Spool: files, Dir: spool, CacheBytes: min(cfg.CacheBytes, space.Free()/2), Later: cfg.Later, Fence: f.Lease.Check, Log: d.log,
		// Another host may have gone on with a branch's log, unless its head waits for this one.
		Keep: func(name string) bool {
			return !bucket.IsLog(name) || slices.Contains(branches, path.Base(path.Dir(name)))
		},
	})
	if err != nil {
		return err
	}
	d.closers, d.fleet = append(d.closers, f.Bucket.Close), f
	if !cfg.Later { // its commits may build on what an earlier run left in the spool
		if err := f.Bucket.Flush(ctx); err != nil {
			return err
		}
	}
	d.log.Info("joined the fleet", "host", host.ID, "peer", host.Address, "epoch", s.rows.Epoch(), "lease", cfg.Lease)
	if cfg.Peer == "" && address.IP.IsLoopback() {
		d.log.Warn("hosts on other machines cannot reach this one, without --peer")
	}
	return nil
}

// peerHandler answers the other hosts.
func (d *Daemon) peerHandler(fronts map[engine.Front]http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cmp.Or[http.Handler](fronts[engine.Front(r.Header.Get(engine.FrontHeader))], d.engine.PeerMux()).ServeHTTP(w, engine.Arrived(r))
	})
}

// Run serves until ctx ends or the daemon is stopped. A host that loses its lease joins
// again as soon as it can. opened is told how the first start went.
func Run(ctx context.Context, cfg Config, log *slog.Logger, opened func(error)) error {
	d, err := Open(ctx, cfg, log)
	if opened(err); err != nil {
		return err
	}
	for {
		if err = d.Serve(ctx); !errors.Is(err, catalog.ErrLeaseLost) || ctx.Err() != nil {
			return err
		}
		log.Error("lost the lease, and stopped every machine")
		for d, err = Open(ctx, cfg, log); err != nil; d, err = Open(ctx, cfg, log) {
			if ctx.Err() != nil {
				return nil
			} else if code := api.CodeOf(err); code != api.CodeUnavailable && code != api.CodeStoreUnavailable {
				return err
			}
			log.Warn("cannot join the fleet again yet", "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}
}
