// Package catalog is the database of all that Ramet keeps beside pages and output: orgs, branches,
// commits, execs, tags, settings and, in a fleet, the hosts' leases. One host keeps it in SQLite,
// and a fleet shares it in Postgres. The same SQL serves both. A write is durable when it returns.
//
// A row has a few columns in the clear, which queries need, and a detail column that holds the
// rest as JSON, sealed with the org's data key. The folder migrations has the schema.
//
// Start with Org, through which a tenant's rows are reached, and with Org.Apply in update.go,
// which records a commit. write.go says how writes are ordered and made durable, and query.go has
// the helpers that every query uses.
package catalog

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/pressly/goose/v3"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

//go:embed migrations/*.sql
var migrations embed.FS

// maxConnections is the size of the pool of connections to the database.
const maxConnections = 8

// Catalog is an open database. It is safe for concurrent use.
type Catalog struct {
	// MakeRoom is called before each transaction on SQLite, so that it can free disk space.
	// It may be nil. Set it before the first write.
	MakeRoom func()
	// Queue is called inside the transaction that makes a webhook's delivery due, so that a job
	// for it commits together with the row. It may be nil. Set it before the first write.
	Queue func(context.Context, *sql.Tx, DeliveryRef) error

	db *sql.DB
	// postgres is nil if the database is SQLite.
	postgres *postgres
	// lifetime is the context that statements run under, in place of their callers'.
	lifetime context.Context
	// epoch is the Epoch of this host's lease. It is zero until the host joins a fleet.
	epoch atomic.Int64
	// masterKeys open the orgs' data keys. The first also seals them.
	masterKeys atomic.Pointer[[]seal.Key]

	// The remaining fields are used only with SQLite.

	// writeMu is held for a whole transaction. Writers queue on it, because SQLite would have
	// them sleep and retry. It is taken before pendingMu.
	writeMu sync.Mutex
	// pendingMu guards pending, the writes that wait for the next transaction.
	pendingMu sync.Mutex
	pending   []*pendingWrite
	// statements maps the text of a query to its prepared *sql.Stmt.
	statements sync.Map
}

func newCatalog(lifetime context.Context, db *sql.DB, masterKeys []seal.Key) *Catalog {
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	c := &Catalog{db: db, lifetime: lifetime}
	c.masterKeys.Store(&masterKeys)
	return c
}

// migrate brings the schema up to date, and seals every data key with the first master key.
// It changes nothing in a catalog that a later release wrote, or that the keys do not open.
func (c *Catalog) migrate(ctx context.Context) error {
	dialect := goose.DialectSQLite3
	if c.postgres != nil {
		dialect = goose.DialectPostgres
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, c.db, files)
	if err != nil {
		return err
	}
	found, newest, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if found > newest {
		return fmt.Errorf("%w: migration %d", seal.ErrNewer, found)
	}
	if found > 0 {
		if err := c.checkMasterKey(ctx); err != nil {
			return err
		}
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	if len(*c.masterKeys.Load()) > 1 {
		return c.resealDataKeys(ctx)
	}
	return nil
}

// Close closes the database.
func (c *Catalog) Close() error {
	if c.postgres == nil {
		return c.db.Close()
	}
	// Closing a pool fails only for connections that were already cut, and nothing is lost with them.
	_ = c.postgres.heartbeats.Close()
	_ = c.db.Close()
	return nil
}
