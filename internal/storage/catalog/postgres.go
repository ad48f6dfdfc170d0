package catalog

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

const (
	// abandonedAfter is how long a transaction may be idle before Postgres ends it. A host that
	// is cut off would otherwise keep locks that stop the other hosts from ending its lease.
	abandonedAfter = 5 * time.Second
	// retryPeriod is the wait between two tries to reach Postgres.
	retryPeriod = 100 * time.Millisecond
	// maxRetryTime ends those tries. The loss of the lease usually ends them sooner, but not if
	// only the heartbeats get through.
	maxRetryTime = time.Minute
)

// postgres is the state that a Catalog has only on Postgres.
type postgres struct {
	// heartbeats is a pool of one connection, so that a lease's renewal never waits behind other work.
	heartbeats *sql.DB
	// localAddress is this host's end of its latest connection. It is nil until one was made over TCP.
	localAddress atomic.Pointer[net.TCPAddr]
	writers      writerNames
}

// OpenPostgres opens the catalog that a fleet shares, and creates or migrates its tables as needed.
// It treats masterKeys as OpenSQLite does. Every call of the Catalog fails once ctx has ended.
func OpenPostgres(ctx context.Context, address PostgresAddress, masterKeys ...seal.Key) (*Catalog, error) {
	c, err := connectPostgres(ctx, address, masterKeys)
	if err != nil {
		return nil, err
	}
	err = c.WithMigrationLock(ctx, c.migrate)
	if err == nil {
		err = c.deleteOldTokens(ctx)
	}
	if err != nil {
		err = address.ExplainMissingTLS(translateError(err))
		return nil, errors.Join(fmt.Errorf("open catalog: %w", err), c.Close())
	}
	return c, nil
}

// connectPostgres sets up the pools of connections. It does not contact the server yet.
func connectPostgres(ctx context.Context, address PostgresAddress, masterKeys []seal.Key) (*Catalog, error) {
	config, err := address.Config()
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = abandonedAfter
	}
	config.RuntimeParams["idle_in_transaction_session_timeout"] = strconv.FormatInt(abandonedAfter.Milliseconds(), 10)
	// The planner takes any recursive query for a large one, and would spend time compiling it.
	config.RuntimeParams["jit"] = "off"

	pg := &postgres{}
	noteAddress := stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		if local, ok := conn.PgConn().Conn().LocalAddr().(*net.TCPAddr); ok {
			pg.localAddress.Store(local)
		}
		return nil
	})
	pg.heartbeats = stdlib.OpenDB(*config, noteAddress)
	pg.heartbeats.SetMaxOpenConns(1)
	c := newCatalog(ctx, stdlib.OpenDB(*config, noteAddress), masterKeys)
	c.postgres = pg
	c.db.SetConnMaxIdleTime(time.Minute)
	return c, nil
}

// DB returns the pool of connections, for the job queue, which has its tables in the same database.
func (c *Catalog) DB() *sql.DB { return c.db }

// LocalIP returns the address from which this host reaches Postgres, or the loopback address if
// it has made no connection over TCP.
func (c *Catalog) LocalIP() net.IP {
	if local := c.postgres.localAddress.Load(); local != nil {
		return local.IP
	}
	return net.IPv4(127, 0, 0, 1)
}

// allowLongTransaction lifts abandonedAfter for the current transaction.
const allowLongTransaction = `SET LOCAL idle_in_transaction_session_timeout = '10min'`

// WithMigrationLock calls migrate under a lock in Postgres, so that only one host changes the schema at a time.
func (c *Catalog) WithMigrationLock(ctx context.Context, migrate func(context.Context) error) error {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return translateError(err)
	}
	// The transaction writes nothing. It only holds the lock.
	defer func() { _ = tx.Rollback() }()
	takeLock := fmt.Sprintf(`%s; SELECT pg_advisory_xact_lock(%d)`, allowLongTransaction, advisoryLockKey("*migrations"))
	if _, err := tx.ExecContext(ctx, takeLock); err != nil {
		return translateError(err)
	}
	return migrate(ctx)
}

// advisoryLockKey returns the number of the advisory lock for a name, which is usually an org's id.
func advisoryLockKey(name string) int64 {
	h := fnv.New64a()
	_, _ = io.WriteString(h, "ramet/"+name)
	return int64(h.Sum64())
}

// beginWrite is the first statement of every write. It does four things in one round trip:
//
//   - It returns no row unless the lease $2 still stands, and locks the lease's row so that nobody
//     can end the lease before the transaction ends. A host without a lease passes zero.
//   - It writes the token $4 to the row of the writer $3. outcome.go says why.
//   - It takes the org's advisory lock, $1. The verb %s selects the lock's mode.
//   - It makes the COMMIT wait for the write-ahead log, even on a server whose default is not to.
const beginWrite = `INSERT INTO write_tokens (writer, token, written_at) SELECT $3, $4, ` + postgresNow + `
	WHERE $2::bigint = 0 OR EXISTS (SELECT 1 FROM hosts WHERE epoch = $2 FOR KEY SHARE)
	ON CONFLICT (writer) DO UPDATE SET token = excluded.token, written_at = excluded.written_at
	RETURNING pg_advisory_xact_lock%s($1)::text,
		CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`

var beginWriteByMode = map[lockMode]string{
	lockExclusive: fmt.Sprintf(beginWrite, ""),
	lockShared:    fmt.Sprintf(beginWrite, "_shared"),
}

// writePostgres gives a write a transaction of its own. Postgres itself shares one sync among
// the transactions that commit together.
func (c *Catalog) writePostgres(ctx context.Context, org string, mode lockMode, apply func(querier) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return c.retryWhileUnreachable(func() error { return c.tryWritePostgres(org, mode, apply) })
}

func (c *Catalog) tryWritePostgres(org string, mode lockMode, apply func(querier) error) error {
	tx, err := c.db.BeginTx(c.lifetime, nil)
	if err != nil {
		return c.explain(err)
	}
	writer := c.postgres.writers.take()
	defer c.postgres.writers.release(writer)
	// A rollback does nothing after a commit.
	defer func() { _ = tx.Rollback() }()

	token := rand.Text()
	row := tx.QueryRowContext(c.lifetime, beginWriteByMode[mode], advisoryLockKey(org), c.epoch.Load(), writer, token)
	err = row.Scan(new(any), new(any))
	if errors.Is(err, sql.ErrNoRows) {
		return ErrLeaseLost
	}
	if err != nil {
		return c.explain(err)
	}
	if err := apply(querier{ctx: c.lifetime, catalog: c, tx: tx}); err != nil {
		return c.explain(err)
	}
	if err := tx.Commit(); err != nil && !c.didCommit(writer, token) {
		return c.explain(err)
	}
	return nil
}

// retryWhileUnreachable hides a short absence of Postgres from a host that has a lease. A long
// absence costs the host its lease, which ends the catalog's lifetime and with it the retries.
func (c *Catalog) retryWhileUnreachable(try func() error) error {
	began := time.Now()
	for {
		err := try()
		if !errors.Is(err, errUnreachable) || c.Epoch() == 0 || time.Since(began) > maxRetryTime {
			return err
		}
		c.waitToRetry()
		if c.lifetime.Err() != nil {
			return context.Cause(c.lifetime)
		}
	}
}

func (c *Catalog) waitToRetry() {
	select {
	case <-c.lifetime.Done():
	case <-time.After(retryPeriod):
	}
}
