package daemon

import (
	"context"
	"crypto/x509"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/fleet/lease"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/storagetest"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

func TestHostsOnPostgresAndS3(t *testing.T) {
	postgres, s3 := storagetest.StartPostgres(t, storagetest.Loopback, false), storagetest.StartS3(t, storagetest.Loopback)
	emptyFleet := func(t *testing.T) FleetConfig {
		folder := s3.Folder()
		for _, variable := range storagetest.Env(folder) {
			name, value, _ := strings.Cut(variable, "=")
			t.Setenv(name, value)
		}
		return FleetConfig{Database: postgres.Database(t), Store: folder.URL, Lease: lease.Default, CacheBytes: bucket.MinCacheBytes}
	}
	for name, test := range map[string]func(*testing.T, func(*testing.T) FleetConfig){
		"a move that ended after its rows loses nothing": aMoveThatEndedAfterItsRowsLosesNothing,
		"a used bucket needs its database":               aUsedBucketNeedsItsDatabase,
		"doctor checks both":                             doctorChecksPostgresAndS3,
		"an org is removed on every host":                anOrgIsRemovedOnEveryHost,
		"every host has the same CA":                     everyHostHasTheSameCA,
	} {
		t.Run(name, func(t *testing.T) { test(t, emptyFleet) })
	}
}

// joinedDaemon returns a daemon that has joined a fleet, and has taken no other step of Open.
func joinedDaemon(t *testing.T, fleet FleetConfig) (*Daemon, error) {
	d := &Daemon{cfg: Config{Home: t.TempDir(), Fleet: fleet}, log: quiet}
	d.leaseCtx, d.endLease = context.WithCancelCause(context.Background())
	t.Cleanup(func() { must(t, d.close()) })
	return d, d.joinFleet(t.Context(), []seal.Key{{0xab}}, &vfs.Space{Reserve: path.Join(d.cfg.Home, reserveName)})
}

// startHost returns an engine on fake VMs that answers the other hosts of a fleet.
func startHost(t *testing.T, fleet FleetConfig) *enginetest.Rig {
	d, err := joinedDaemon(t, fleet)
	must(t, err)
	r := enginetest.Open(t, enginetest.NewHome(t), func(cfg *engine.Config) {
		must(t, cfg.Catalog.Close())
		cfg.Catalog = d.catalog
		cfg.Deployment = d.fleet
	})
	d.engine = r.Engine
	server := newHTTPServer(t.Context(), d.fleet.PeerHandler(nil), quiet)
	go func() { _ = server.Serve(d.peerListener) }()
	t.Cleanup(func() {
		server.stop()
		// The lease must end before the rig closes the catalog.
		must(t, d.lease.Close())
	})
	return r
}

func everyHostHasTheSameCA(t *testing.T, emptyFleet func(*testing.T) FleetConfig) {
	fleet := emptyFleet(t)
	var hosts [2]*Daemon
	for i := range hosts {
		d, err := joinedDaemon(t, fleet)
		must(t, err)
		d.cfg.TLS.On = true
		must(t, d.startTLS(t.Context()))
		hosts[i] = d
	}
	caPEM, err := os.ReadFile(hosts[0].caFile())
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(caPEM)
	_, err = hosts[1].certificate.current().Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "localhost"})
	must(t, err)
}

func bucketOf(t *testing.T, fleet FleetConfig) *bucket.Client {
	s3, err := bucket.NewClient(fleet.storeLocation())
	must(t, err)
	t.Cleanup(func() { must(t, s3.Close()) })
	return s3
}

func aUsedBucketNeedsItsDatabase(t *testing.T, emptyFleet func(*testing.T) FleetConfig) {
	for _, marked := range []bool{false, true} {
		fleet := emptyFleet(t)
		if marked {
			// Joining marks the bucket, and gives the database the fleet's own row but no org.
			_, err := joinedDaemon(t, fleet)
			must(t, err)
		}
		s3 := bucketOf(t, fleet)
		must(t, s3.Write(t.Context(), "orgs/default/packs/1.pack", []byte("pages")))
		_, err := joinedDaemon(t, fleet)
		wantRefusal(t, err, api.CodeStoreRefused, "has pages, which the database does not know")
		_, err = s3.Read(t.Context(), markName)
		enginetest.Equal(t, "the bucket has a mark", err == nil, marked)
	}

	fleet := emptyFleet(t)
	r := startHost(t, fleet)
	must(t, bucketOf(t, fleet).Write(t.Context(), "orgs/acme/packs/1.pack", []byte("pages")))
	_, err := r.Engine.Orgs.Create(r.Ctx, api.OrgRequest{ID: "acme"})
	wantRefusal(t, err, api.CodeStoreRefused, "orgs/acme")
	m := moveFixture{T: t, cfg: Config{Home: homeWith(t, files{formatName: format1, keyName: key1}), Fleet: fleet}}
	m.write("acme", "old")
	_, err = m.move()
	wantRefusal(t, err, api.CodeStoreRefused, "orgs/acme")
}

func doctorChecksPostgresAndS3(t *testing.T, emptyFleet func(*testing.T) FleetConfig) {
	other, fleet := emptyFleet(t), emptyFleet(t)
	home := homeWith(t, files{formatName: "ramet-home 2\n", keyName: key1})
	with := func(database, store string) Config {
		return Config{Home: home, Fleet: FleetConfig{Database: database, Store: store}}
	}
	cfg := with(fleet.Database, fleet.Store)
	wantCheck(t, cfg, "database", api.CheckOK, "no fleet yet")
	wantCheck(t, cfg, "store", api.CheckOK, fleet.Store)
	left, err := bucketOf(t, fleet).HasFiles(t.Context(), probeFolder)
	must(t, err)
	enginetest.Equal(t, "the probe is left", left, false)

	startHost(t, fleet)
	wantCheck(t, cfg, "database", api.CheckOK, "opens its orgs")
	wantCheck(t, cfg, "store", api.CheckOK, fleet.Store)
	wantCheck(t, with("", ""), "database", api.CheckWarn, "not checked")
	wantCheck(t, with(fleet.Database+"x", fleet.Store), "database", api.CheckFail, "does not exist")
	wantCheck(t, with(fleet.Database+"?default_transaction_read_only=on", fleet.Store), "database", api.CheckFail, "make tables")
	wantCheck(t, with(other.Database, fleet.Store), "store", api.CheckFail, "another database")
	wantCheck(t, with(fleet.Database, other.Store), "store", api.CheckFail, "does not have this fleet's pages")
	must(t, writeKeys(cfg.keyFile(), []seal.Key{{0xcd}}))
	wantCheck(t, cfg, "database", api.CheckFail, "not this fleet's")
	t.Setenv("AWS_SECRET_ACCESS_KEY", os.Getenv("AWS_SECRET_ACCESS_KEY")+"x")
	wantCheck(t, cfg, "store", api.CheckFail, "refuses a request")
}

func anOrgIsRemovedOnEveryHost(t *testing.T, emptyFleet func(*testing.T) FleetConfig) {
	cfg := emptyFleet(t)
	a, b := startHost(t, cfg), startHost(t, cfg)
	spawnIn := func(r *enginetest.Rig) {
		ctx, leave, err := r.Engine.Gate.Enter(r.Ctx, "acme")
		must(t, err)
		defer leave()
		_, err = engine.CallerOf(ctx).Org.Creator.Spawn(ctx, api.SpawnRequest{})
		must(t, err)
	}
	// The second round shows that the name of a removed org can be used again.
	for range 2 {
		_, err := a.Engine.Orgs.Create(a.Ctx, api.OrgRequest{ID: "acme"})
		must(t, err)
		spawnIn(b)
		must(t, b.Engine.Orgs.Tidy(b.Ctx))
		enginetest.Equal(t, "a removal without force", api.CodeOf(a.Engine.Orgs.Remove(a.Ctx, "acme", false)), api.CodeOrgNotEmpty)
		must(t, a.Engine.Orgs.Remove(a.Ctx, "acme", true))
		enginetest.Equal(t, "VMs on the other host", len(b.Host.Live()), 0)
		left, err := bucketOf(t, cfg).HasFiles(t.Context(), fleet.OrgFolder("acme"))
		must(t, err)
		enginetest.Equal(t, "files are left", left, false)
		_, err = a.Catalog.FindOrg(a.Ctx, "acme")
		enginetest.Equal(t, "the row", err, catalog.ErrNotFound)
	}
}
