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
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/ramet-vm/ramet/internal/seal"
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

	db      *sql.DB
	dialect goose.Dialect
	masters atomic.Pointer[[]seal.Key] // the first one seals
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
	return open(ctx, db, goose.DialectSQLite3, masters...)
}

func open(ctx context.Context, db *sql.DB, dialect goose.Dialect, masters ...seal.Key) (*Catalog, error) {
	const connections = 8
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	c := &Catalog{db: db, dialect: dialect}
	c.masters.Store(&masters)
	if err := c.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open catalog: %w", plain(err)), db.Close())
	}
	return c, nil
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
func (c *Catalog) Close() error { return c.db.Close() }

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
	return err
}

// tx runs statements, in a transaction or by themselves.
type tx struct {
	ctx  context.Context
	c    *Catalog
	open *sql.Tx // or nil
}

// prepared parses each statement once, as that takes longer than most run.
func (t tx) prepared(query string) (*sql.Stmt, error) {
	known, ok := t.c.statements.Load(query)
	if !ok {
		s, err := t.c.db.PrepareContext(t.ctx, query)
		if err != nil {
			return nil, err
		}
		if known, ok = t.c.statements.LoadOrStore(query, s); ok {
			_ = s.Close() // it has not been used
		}
	}
	if t.open != nil {
		return t.open.StmtContext(t.ctx, known.(*sql.Stmt)), nil
	}
	return known.(*sql.Stmt), nil
}

// read is never cancelled: a read is short, and SQLite would drop its connection.
func (c *Catalog) read(ctx context.Context) tx { return tx{context.WithoutCancel(ctx), c, nil} }

// exec returns the number of rows that a statement changed.
func (t tx) exec(query string, args ...any) (int, error) {
	s, err := t.prepared(query)
	if err != nil {
		return 0, err
	}
	result, err := s.ExecContext(t.ctx, args...)
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}

// execOne is exec for a statement that must find its row.
func (t tx) execOne(query string, args ...any) error {
	n, err := t.exec(query, args...)
	if err == nil && n == 0 {
		return ErrNotFound
	}
	return err
}

func list[T any](t tx, scan func(*sql.Rows) (T, error), query string, args ...any) (items []T, err error) {
	s, err := t.prepared(query)
	if err != nil {
		return nil, plain(err)
	}
	rows, err := s.QueryContext(t.ctx, args...)
	if err != nil {
		return nil, plain(err)
	}
	defer rows.Close()
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, plain(err)
		}
		items = append(items, item)
	}
	return items, plain(rows.Err())
}

func first[T any](items []T, err error) (item T, _ error) {
	if err == nil && len(items) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return item, err
	}
	return items[0], nil
}

func scanValue[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

// nanos scans a time.
type nanos struct{ *time.Time }

func (n nanos) Scan(value any) error {
	var number sql.NullInt64
	err := number.Scan(value)
	*n.Time = time.Unix(0, number.Int64).UTC()
	return err
}

func orNull(s string) sql.NullString { return sql.NullString{String: s, Valid: s != ""} }
