// Package catalog is the record of branches, commits, execs and tags. Its SQL is
// written once, for SQLite and Postgres. A write is durable when it returns.
package catalog

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

//go:embed migrations/*.sql
var migrations embed.FS

var (
	// ErrNotFound means that the org has no such row.
	ErrNotFound = errors.New("not found")
	// ErrNameTaken means that a living branch or a tag has the name.
	ErrNameTaken = errors.New("name taken")
	// ErrExpired means that retention has dropped a commit's machine.
	ErrExpired = errors.New("expired")
	// ErrIDTaken means that some org has a commit with the id.
	ErrIDTaken = errors.New("id taken")
	// ErrFileDamaged is damage to the database itself, and not to a row's detail.
	ErrFileDamaged = fmt.Errorf("%w: the catalog", seal.ErrDamaged)
	// ErrWrongKey means that the master key does not open an org's data key.
	ErrWrongKey = errors.New("the master key is not this catalog's")
)

const patience = "busy_timeout(60000)"

// Catalog is safe for concurrent use.
type Catalog struct {
	// MakeRoom, unless it is nil, is called before each transaction. It is set before the first.
	MakeRoom func()
	// Queue, unless it is nil, is called in the transaction that makes a delivery due. It is set as MakeRoom is.
	Queue func(context.Context, *sql.Tx, DeliveryRef) error

	db       *sql.DB
	dialect  goose.Dialect
	postgres *postgres                  // nil for SQLite
	life     context.Context            // of every statement
	epoch    atomic.Int64               // of the host's lease, once it has joined a fleet
	masters  atomic.Pointer[[]seal.Key] // the first one seals
	// writing queues writers here, where SQLite would have them sleep and retry.
	writing    sync.Mutex
	waitingMu  sync.Mutex
	waiting    []*change // for the next transaction
	statements sync.Map  // of *sql.Stmt, by their text
}

// OpenSQLite opens the catalog in a file, and makes or migrates it. It leaves
// the file as it was if that is damaged, too new, or of another master key.
// What a later one of masters has sealed, it seals with the first.
func OpenSQLite(ctx context.Context, path string, masters ...seal.Key) (*Catalog, error) {
	f, err := os.OpenFile(path, os.O_CREATE, 0o600) // SQLite's other files copy its mode
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err := errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	connect := func(first ...string) (*sql.DB, error) {
		options := url.Values{"_txlock": {"immediate"}, "_pragma": append(first, patience, "journal_mode(wal)", "synchronous(full)", "foreign_keys(on)", "secure_delete(fast)")}
		return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
	}
	if info.Size() == 0 { // the setting lasts, and making it is a write, which no later connection may need
		db, err := connect("auto_vacuum(incremental)")
		if err == nil {
			err = errors.Join(db.PingContext(ctx), db.Close())
		}
		if err != nil {
			return nil, fmt.Errorf("make catalog: %w", plain(err))
		}
	}
	db, err := connect()
	if err != nil {
		return nil, err
	}
	c := newCatalog(context.Background(), db, goose.DialectSQLite3, masters)
	if err := c.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open catalog: %w", plain(err)), db.Close())
	}
	return c, nil
}

func newCatalog(life context.Context, db *sql.DB, dialect goose.Dialect, masters []seal.Key) *Catalog {
	const connections = 8
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	c := &Catalog{db: db, dialect: dialect, life: life}
	c.masters.Store(&masters)
	return c
}

func (c *Catalog) migrate(ctx context.Context) error {
	files, _ := fs.Sub(migrations, "migrations") // fails only for a malformed name
	provider, err := goose.NewProvider(c.dialect, c.db, files)
	if err != nil {
		return err
	}
	found, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if found > known {
		return fmt.Errorf("%w: migration %d", seal.ErrNewer, found)
	}
	if found > 0 {
		if err := c.checkMaster(ctx); err != nil {
			return err
		}
	}
	if _, err = provider.Up(ctx); err == nil && len(*c.masters.Load()) > 1 {
		err = c.reseal(ctx)
	}
	return err
}

// Close closes the database.
func (c *Catalog) Close() error {
	if c.postgres != nil {
		_, _ = c.postgres.heart.Close(), c.db.Close() // they fail for connections that were cut, which held nothing
		return nil
	}
	return c.db.Close()
}

// explain is plain, or else why the catalog has ended.
func (c *Catalog) explain(err error) error {
	if err != nil && c.life.Err() != nil {
		return context.Cause(c.life)
	}
	return plain(err)
}

// plain gives the errors that callers act on their usual names.
func plain(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch code := e.Code(); {
		case code == sqlite3.SQLITE_FULL, code == sqlite3.SQLITE_IOERR_SHMSIZE:
			return fmt.Errorf("write catalog: %w", syscall.ENOSPC)
		case code&0xff == sqlite3.SQLITE_CORRUPT, code == sqlite3.SQLITE_NOTADB:
			return fmt.Errorf("%w: %w", ErrFileDamaged, err)
		}
	}
	return plainPostgres(err)
}
