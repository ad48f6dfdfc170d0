package catalog

import (
	"context"
	"crypto/rand"
	"sync"
	"time"
)

// This file finds out what became of a transaction on Postgres when the reply to its COMMIT
// is lost. The transaction's id cannot tell: after a crash, Postgres gives the ids that it had
// not logged to other transactions. So each transaction writes a random token, which is
// there afterwards only if it committed.

// tokenLifetime is how long a row of write_tokens outlasts its last write. No host asks about
// a transaction for nearly as long, since its lease ends first.
const tokenLifetime = 24 * time.Hour

// writerNames hands out the names of this process's rows in write_tokens. A name serves one
// transaction at a time, until its outcome is known, so there are only as many rows as
// there were transactions at once.
type writerNames struct {
	mu   sync.Mutex
	idle []string
}

// take returns a name that no other transaction uses until it is released.
func (w *writerNames) take() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.idle) == 0 {
		return rand.Text()
	}
	last := len(w.idle) - 1
	name := w.idle[last]
	w.idle = w.idle[:last]
	return name
}

func (w *writerNames) release(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.idle = append(w.idle, name)
}

// readToken returns a writer's token. It has the form of a write so that it waits for a
// transaction that still has the row locked, which ends at its COMMIT or after abandonedAfter.
const readToken = `INSERT INTO write_tokens AS old (writer, token, written_at) VALUES ($1, '', ` + postgresNow + `)
	ON CONFLICT (writer) DO UPDATE SET token = old.token RETURNING token`

// didCommit reports whether the transaction that wrote a token took effect. It asks until Postgres
// answers. If the catalog's lifetime ends first, it reports false.
func (c *Catalog) didCommit(writer, token string) bool {
	for c.lifetime.Err() == nil {
		var found string
		if err := c.db.QueryRowContext(c.lifetime, readToken, writer).Scan(&found); err == nil {
			return found == token
		}
		c.waitToRetry()
	}
	return false
}

// deleteOldTokens deletes the rows that ended processes left in write_tokens. If it also deletes
// the row of an idle writer that still lives, that writer's next transaction inserts it again.
func (c *Catalog) deleteOldTokens(ctx context.Context) error {
	_, err := c.db.ExecContext(ctx, `DELETE FROM write_tokens WHERE written_at < `+postgresNow+` - $1`, int64(tokenLifetime))
	return err
}
