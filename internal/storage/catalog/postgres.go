package catalog

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// abandonedAfter ends the transactions of a host that was cut off, whose locks keep
// the others from ending its lease.
const abandonedAfter = 5 * time.Second

// postgres is what a catalog has beside its pool.
type postgres struct {
	heart   *sql.DB // for heartbeats, which must not wait behind other work
	address atomic.Pointer[net.TCPAddr]
	writers writers
}

// OpenPostgres is OpenSQLite for a database that hosts share. Every call fails once ctx ends.
func OpenPostgres(ctx context.Context, url string, masters ...seal.Key) (*Catalog, error) {
	c, err := connectPostgres(ctx, url, masters)
	if err != nil {
		return nil, err
	}
	err = c.Alone(ctx, c.migrate)
	if err == nil {
		err = c.forgetOldWriters(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open catalog: %w", plain(err)), c.Close())
	}
	return c, nil
}

// connectPostgres makes the pools, and no request.
func connectPostgres(ctx context.Context, url string, masters []seal.Key) (*Catalog, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil { // whose text could have the password
		return nil, api.Errorf(api.CodeInvalidRequest, "the database's address cannot be read").WithHint("Write postgres://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded.")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = abandonedAfter
	}
	config.RuntimeParams["idle_in_transaction_session_timeout"] = strconv.FormatInt(abandonedAfter.Milliseconds(), 10)
	config.RuntimeParams["jit"] = "off" // it takes a recursive query for a large one
	pg := &postgres{}
	connect := func() *sql.DB {
		return stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
			if local, ok := conn.PgConn().Conn().LocalAddr().(*net.TCPAddr); ok {
				pg.address.Store(local)
			}
			return nil
		}))
	}
	pg.heart = connect()
	pg.heart.SetMaxOpenConns(1)
	c := newCatalog(ctx, connect(), goose.DialectPostgres, masters)
	c.postgres = pg
	c.db.SetConnMaxIdleTime(time.Minute)
	return c, nil
}

// DB returns the pool, for the tables of the job queue.
func (c *Catalog) DB() *sql.DB { return c.db }

// LocalIP returns the address from which this host reaches Postgres.
func (c *Catalog) LocalIP() net.IP {
	if local := c.postgres.address.Load(); local != nil {
		return local.IP
	}
	return net.IPv4(127, 0, 0, 1)
}

// Alone calls migrate while no other host does.
func (c *Catalog) Alone(ctx context.Context, migrate func(context.Context) error) error {
	t, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return plain(err)
	}
	defer func() { _ = t.Rollback() }() // it wrote nothing
	if _, err := t.ExecContext(ctx, fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = '10min'; SELECT pg_advisory_xact_lock(%d)`, lockNumber("*migrations"))); err != nil {
		return plain(err)
	}
	return migrate(ctx)
}

func lockNumber(org string) int64 {
	h := fnv.New64a()
	_, _ = io.WriteString(h, "ramet/"+org)
	return int64(h.Sum64())
}

// entry starts every transaction. It finds no row unless the host's lease stands, which nobody
// can then end before the transaction does. It writes the transaction's token, and takes the
// org's lock. And it has the COMMIT wait for the log, even on a server that by default does not.
const entry = `INSERT INTO write_tokens (writer, token, written_at) SELECT $3, $4, ` + now + `
	WHERE $2::bigint = 0 OR EXISTS (SELECT 1 FROM hosts WHERE epoch = $2 FOR KEY SHARE)
	ON CONFLICT (writer) DO UPDATE SET token = excluded.token, written_at = excluded.written_at
	RETURNING pg_advisory_xact_lock%s($1)::text,
		CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`

var entries = map[turn]string{alone: fmt.Sprintf(entry, ""), beside: fmt.Sprintf(entry, "_shared")}

// writePostgres gives each change a transaction of its own, and Postgres shares the syncs.
func (c *Catalog) writePostgres(ctx context.Context, org string, turn turn, apply func(tx) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return c.insist(func() error { return c.tryPostgres(org, turn, apply) })
}

// insist hides a short absence of Postgres from a host with a lease, which a long one ends.
func (c *Catalog) insist(try func() error) error {
	const limit = time.Minute // in case only the heartbeat gets through
	for began := time.Now(); ; {
		err := try()
		if !errors.Is(err, errAway) || c.Epoch() == 0 || time.Since(began) > limit {
			return err
		}
		if c.pause(); c.life.Err() != nil {
			return context.Cause(c.life)
		}
	}
}

func (c *Catalog) pause() {
	select {
	case <-c.life.Done():
	case <-time.After(100 * time.Millisecond):
	}
}

func (c *Catalog) tryPostgres(org string, turn turn, apply func(tx) error) error {
	open, err := c.db.BeginTx(c.life, nil)
	if err != nil {
		return c.explain(err)
	}
	writer, token := c.postgres.writers.take(), rand.Text()
	defer c.postgres.writers.put(writer)
	defer func() { _ = open.Rollback() }() // which does nothing after a commit
	err = open.QueryRowContext(c.life, entries[turn], lockNumber(org), c.epoch.Load(), writer, token).Scan(new(any), new(any))
	if errors.Is(err, sql.ErrNoRows) {
		return ErrLeaseLost
	}
	if err != nil {
		return c.explain(err)
	}
	if err := apply(tx{c.life, c, open}); err != nil {
		return c.explain(err)
	}
	if err := open.Commit(); err != nil && !c.committed(writer, token) {
		return c.explain(err)
	}
	return nil
}

var errAway = api.Errorf(api.CodeUnavailable, "cannot use Postgres").WithHint("Try again once it is back.")

// plainPostgres is plain for its errors.
func plainPostgres(err error) error {
	e, refused := errors.AsType[*pgconn.PgError](err)
	_, unconnected := errors.AsType[*pgconn.ConnectError](err)
	_, cut := errors.AsType[*net.OpError](err)
	switch {
	case api.CodeOf(err) != "":
		return err
	case refused && (e.Code[:2] == "28" || e.Code == "3D000" || e.Code == "42501"):
		return api.Errorf(api.CodeStoreRefused, "Postgres refuses: %s", e.Message).WithHint("Give --database one that exists, and a user who may make tables in it.")
	case refused && e.Code[:2] != "08" && e.Code[:2] != "53" && e.Code[:2] != "57" && e.Code != "25P03" && e.Code != "25006" && e.Code != "40P01":
		return err
	case refused, unconnected, cut, errors.Is(err, driver.ErrBadConn), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF), errors.Is(err, pgconn.ErrConnClosed):
		return fmt.Errorf("%w: %s", errAway, strings.Join(strings.Fields(err.Error()), " "))
	}
	return err
}
