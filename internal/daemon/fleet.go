package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/fleet/lease"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
	"github.com/ramet-vm/ramet/internal/frontend/e2b"
	"github.com/ramet-vm/ramet/internal/frontend/httpapi"
	"github.com/ramet-vm/ramet/internal/frontend/sshd"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// hostIDRandomLength is how many random characters follow the host name in a host's id.
const hostIDRandomLength = 5

// FleetConfig is what a host needs to join a fleet. The zero value is a standalone host.
type FleetConfig struct {
	// Database and Store are the URLs of the fleet's Postgres and S3. Both are set, or neither is.
	Database, Store string
	// Peer is the address on which to serve the other hosts. If it is empty, the host takes any port
	// on the IP address from which it reaches Postgres.
	Peer string
	// ReportBeforeUpload reports a commit as soon as it is on this host's disk.
	ReportBeforeUpload bool
	// Lease is how long the host owns its branches without renewing its lease.
	Lease time.Duration
	// CacheBytes limits the local cache of the bucket's blocks.
	CacheBytes int64
	// AllowPlaintext is Config.AllowPlaintext, for the links to Postgres and S3.
	AllowPlaintext bool
}

func (f FleetConfig) postgresAddress() catalog.PostgresAddress {
	return catalog.PostgresAddress{URL: f.Database, AllowPlaintext: f.AllowPlaintext}
}

func (f FleetConfig) storeLocation() bucket.Location {
	return bucket.LocationFromEnv(f.Store, f.AllowPlaintext)
}

// enabled reports whether the host is to join a fleet.
func (f FleetConfig) enabled() bool { return f.Database != "" }

// check refuses settings that are incomplete or contradict one another.
func (f FleetConfig) check() error {
	isPostgres := strings.HasPrefix(f.Database, "postgres://") || strings.HasPrefix(f.Database, "postgresql://")
	switch {
	case f.enabled() != (f.Store != ""):
		return errIncompleteFleet()
	case f.enabled() && !isPostgres:
		return api.Errorf(api.CodeInvalidRequest, "the database's address does not start with postgres://").
			WithHint("Write postgres://USER:PASSWORD@HOST/DATABASE.")
	case !f.enabled() && (f.Peer != "" || f.ReportBeforeUpload):
		return api.Errorf(api.CodeInvalidRequest, "--peer and --report are for a fleet").
			WithHint("Add --database and --store.")
	}
	return nil
}

func errIncompleteFleet() error {
	return api.Errorf(api.CodeInvalidRequest, "a fleet needs --database and --store").
		WithHint("Give both, or set RAMET_DATABASE and RAMET_STORE.")
}

// ensureHostID returns the id that is stored in the home, and makes one on first use.
func ensureHostID(home string) (string, error) {
	file := filepath.Join(home, hostName)
	text, err := textfile.Read(file)
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(text)), err
	}
	// Without a host name, the random part alone is the id.
	name, _ := os.Hostname()
	name, _, _ = strings.Cut(name, ".")
	id := strings.ToLower(strings.TrimPrefix(name+"-"+rand.Text()[:hostIDRandomLength], "-"))
	return id, vfs.Replace(vfs.OS{}, file, []byte(id+"\n"))
}

// hostID returns this host's id in its fleet, or "" for a standalone host.
func (d *Daemon) hostID() string {
	if d.fleet == nil {
		return ""
	}
	return d.fleet.ID()
}

// joinFleet connects to the fleet and takes a lease. It sets d.catalog, d.fleet, d.lease and d.peerListener.
func (d *Daemon) joinFleet(ctx context.Context, masterKeys []seal.Key, space *vfs.Space) error {
	cfg := d.cfg.Fleet
	// The services live as long as the lease, but an interrupted start must cut their calls short too.
	stopWatching := context.AfterFunc(ctx, func() { d.endLease(context.Cause(ctx)) })
	defer stopWatching()
	services, err := cfg.connect(d.leaseCtx, masterKeys, d.log)
	if err != nil {
		return err
	}
	d.onClose(services.Close)
	d.catalog = services.catalog
	if err := cfg.checkBucketIsKnown(ctx, services.s3, masterKeys); err != nil {
		return err
	}

	member := fleet.Config{Catalog: d.catalog, ReportBeforeUpload: cfg.ReportBeforeUpload, Log: d.log}
	if member.Net, err = peer.New(services.secret[:]); err != nil {
		return err
	}
	d.onClose(member.Net.Close)
	host, err := d.describeHost()
	if err != nil {
		return err
	}
	listener, address, err := d.listenForPeers(ctx)
	if err != nil {
		return err
	}
	d.peerListener = member.Net.Listen(listener)
	host.Address = address.String()

	if member.Lease, err = lease.Take(ctx, d.catalog, host, cfg.Lease, d.endLease, d.log); err != nil {
		return err
	}
	d.lease = member.Lease
	d.onClose(d.lease.Close)
	if member.Bucket, err = d.openBucket(ctx, services.s3, member.Lease, space); err != nil {
		return err
	}
	d.onClose(member.Bucket.Close)
	d.fleet = fleet.NewHost(member)
	if !cfg.ReportBeforeUpload {
		// New commits count as uploaded, and may build on pages that an earlier run left in the spool.
		if err := member.Bucket.Flush(ctx); err != nil {
			return err
		}
	}
	d.log.Info("joined the fleet", "host", host.ID, "peer", host.Address, "epoch", d.catalog.Epoch(), "lease", cfg.Lease)
	if cfg.Peer == "" && address.IP.IsLoopback() {
		d.log.Warn("hosts on other machines cannot reach this one, without --peer")
	}
	return nil
}

// describeHost returns this host's row for the fleet, without its address.
func (d *Daemon) describeHost() (api.Host, error) {
	id, err := ensureHostID(d.cfg.Home)
	if err != nil {
		return api.Host{}, err
	}
	host := api.Host{ID: id, Region: d.cfg.Region, Version: d.cfg.Version, JoinedAt: time.Now().UTC()}
	for _, driver := range d.drivers.All {
		host.Fingerprints = append(host.Fingerprints, driver.Info().Fingerprint)
	}
	return host, nil
}

// listenForPeers returns a listener for the other hosts, and the address that they should dial.
func (d *Daemon) listenForPeers(ctx context.Context) (net.Listener, *net.TCPAddr, error) {
	localIP := d.catalog.LocalIP()
	anyPort := net.JoinHostPort(localIP.String(), "0")
	listener, err := d.listenAt(ctx, "--peer", cmp.Or(d.cfg.Fleet.Peer, anyPort), "10.0.0.5:7730")
	if err != nil {
		return nil, nil, err
	}
	address := *tcpAddress(listener)
	if address.IP.IsUnspecified() {
		address.IP = localIP
	}
	return listener, &address, nil
}

// openBucket opens the fleet's files, with the spool in which this host keeps them until their upload.
func (d *Daemon) openBucket(ctx context.Context, s3 *bucket.Client, held *lease.Lease, space *vfs.Space) (*bucket.Bucket, error) {
	notUploaded, err := d.catalog.CommitsOnlyOn(ctx, held.Host().ID)
	if err != nil {
		return nil, err
	}
	waitingBranches := slices.Collect(maps.Values(notUploaded))
	spoolDir := filepath.Join(d.cfg.Home, spoolName)
	spool, err := vfs.NewMeter(spoolDir, space)
	if err != nil {
		return nil, err
	}
	return bucket.Open(d.leaseCtx, bucket.Config{
		Client:      s3,
		Spool:       spool,
		Dir:         spoolDir,
		CacheBytes:  min(d.cfg.Fleet.CacheBytes, space.Free()/2),
		UploadLater: d.cfg.Fleet.ReportBeforeUpload,
		Fence:       held.Check,
		Log:         d.log,
		// An output log that an earlier run left in the spool is kept only if its branch's head still
		// waits for this host's upload. Any other branch may have gone on elsewhere, and so has its log.
		Keep: func(name string) bool {
			return !bucket.IsLog(name) || slices.Contains(waitingBranches, path.Base(path.Dir(name)))
		},
	})
}

// router is what all of the front ends need to know of other hosts.
type router interface {
	httpapi.Router
	e2b.Router
	sshd.Router
}

func (d *Daemon) router() router {
	if d.fleet == nil {
		return fleet.SingleHost{}
	}
	return d.fleet.Router()
}
