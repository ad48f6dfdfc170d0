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

// writerLife is how long a row of write_tokens outlasts its last write. No host asks about
// a transaction for nearly as long, since its lease ends first.
const writerLife = 24 * time.Hour

// writers hands out the names of this process's rows in write_tokens. A name serves one
// transaction at a time, until its outcome is known, so there are only as many rows as
// there were transactions at once.
type writers struct {
	mu   sync.Mutex
	idle []string
}

func (w *writers) take() string {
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

func (w *writers) put(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.idle = append(w.idle, name)
}

// readToken is a write, so that it waits for a transaction that still has the row locked.
// That ends at its COMMIT, or after abandonedAfter at the latest.
const readToken = `INSERT INTO write_tokens AS old (writer, token, written_at) VALUES ($1, '', ` + now + `)
	ON CONFLICT (writer) DO UPDATE SET token = old.token RETURNING token`

// committed reports whether the transaction that wrote a token took effect. It asks until
// it knows, or the catalog ends.
func (c *Catalog) committed(writer, token string) bool {
	for c.life.Err() == nil {
		var found string
		if err := c.db.QueryRowContext(c.life, readToken, writer).Scan(&found); err == nil {
			return found == token
		}
		c.pause()
	}
	return false
}

// forgetOldWriters deletes the rows that ended processes left. A living writer whose row
// goes with them makes it anew.
func (c *Catalog) forgetOldWriters(ctx context.Context) error {
	_, err := c.db.ExecContext(ctx, `DELETE FROM write_tokens WHERE written_at < `+now+` - $1`, int64(writerLife))
	return err
}
