package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// busyTimeout is the pragma that has SQLite wait for a minute for a lock that another connection holds.
const busyTimeout = "busy_timeout(60000)"

// OpenSQLite opens the catalog in a file, which it creates or migrates as needed. It leaves the
// file untouched if that is damaged, is from a later release, or needs another master key.
// Data keys that were sealed with a later one of masterKeys are sealed again with the first.
func OpenSQLite(ctx context.Context, path string, masterKeys ...seal.Key) (*Catalog, error) {
	if err := createSQLite(ctx, path); err != nil {
		return nil, err
	}
	db, err := connectSQLite(path, writerOptions())
	if err != nil {
		return nil, err
	}
	c := newCatalog(context.Background(), db, masterKeys)
	if err := c.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open catalog: %w", translateError(err)), db.Close())
	}
	return c, nil
}

// createSQLite makes an empty database at path, unless the file there already has content.
func createSQLite(ctx context.Context, path string) error {
	// The file is created here to make it private. SQLite gives its other files the same mode.
	f, err := os.OpenFile(path, os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if info.Size() > 0 {
		return nil
	}
	// The file remembers auto_vacuum. Setting it is a write, so only this first connection does
	// it: opening a later connection must not need one.
	db, err := connectSQLite(path, writerOptions("auto_vacuum(incremental)"))
	if err == nil {
		err = errors.Join(db.PingContext(ctx), db.Close())
	}
	if err != nil {
		return fmt.Errorf("make catalog: %w", translateError(err))
	}
	return nil
}

// writerOptions returns the options of a connection that may write. It runs firstPragmas before its own.
func writerOptions(firstPragmas ...string) url.Values {
	pragmas := []string{busyTimeout, "journal_mode(wal)", "synchronous(full)", "foreign_keys(on)", "secure_delete(fast)"}
	return url.Values{"_txlock": {"immediate"}, "_pragma": slices.Concat(firstPragmas, pragmas)}
}

func connectSQLite(path string, options url.Values) (*sql.DB, error) {
	address := url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}
	return sql.Open("sqlite", address.String())
}

// Shrink gives the space of deleted rows back to the file system, and empties the journal.
// Writers wait for Shrink, so it waits only a moment for readers, and otherwise leaves the
// journal as it is. On Postgres, which reclaims space by itself, it does nothing.
func (c *Catalog) Shrink(ctx context.Context) error {
	if c.postgres != nil {
		return nil
	}
	// The lock comes before the connection, since the writer that holds it may need the pool's last one.
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	ctx = context.WithoutCancel(ctx)
	conn, err := c.db.Conn(ctx)
	if err != nil {
		return translateError(err)
	}
	defer conn.Close()
	// Every pragma runs even if an earlier one failed, because the last restores the connection's timeout.
	var failures []error
	for _, pragma := range []string{"incremental_vacuum", "busy_timeout(100)", "wal_checkpoint(truncate)", busyTimeout} {
		failures = append(failures, translateError(runPragma(ctx, conn, pragma)))
	}
	return errors.Join(failures...)
}

func runPragma(ctx context.Context, conn *sql.Conn, pragma string) error {
	rows, err := conn.QueryContext(ctx, "PRAGMA "+pragma)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		// A pragma does a part of its work for each row that is fetched.
	}
	return rows.Err()
}

// CopyTo writes a SQLite catalog, as it is at one instant, to the empty file at path.
func (c *Catalog) CopyTo(ctx context.Context, path string) error {
	_, err := c.db.ExecContext(context.WithoutCancel(ctx), `VACUUM INTO $1`, path)
	return translateError(err)
}
