package catalog

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/storagetest"
)

// commitTrap is a proxy for Postgres. Once armed, it takes the next COMMIT from its client
// and cuts the client off. The server's side of that connection stays open.
type commitTrap struct {
	url    string
	armed  atomic.Bool
	caught chan func()  // gives a function that passes the COMMIT on after all
	gate   sync.RWMutex // while a test holds it, no byte reaches the server
}

func newCommitTrap(t *testing.T, database string) *commitTrap {
	u, err := url.Parse(database + "?sslmode=disable")
	must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	server := u.Host
	u.Host = listener.Addr().String()
	trap := &commitTrap{url: u.String(), caught: make(chan func())}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go trap.serve(t, client, server)
		}
	}()
	return trap
}

func (trap *commitTrap) serve(t *testing.T, client net.Conn, server string) {
	defer client.Close()
	trap.gate.RLock() // Postgres would not stop while a connection has yet to say anything
	upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", server)
	trap.gate.RUnlock()
	if err != nil {
		return
	}
	defer upstream.Close()
	go func() {
		_, _ = io.Copy(client, upstream)
		_ = client.Close()
	}()
	buf := make([]byte, 1<<16)
	for n, err := client.Read(buf); err == nil; n, err = client.Read(buf) {
		if bytes.Contains(buf[:n], []byte("commit\x00")) && trap.armed.Swap(false) {
			trap.gate.Lock()
			_ = client.Close()
			trap.caught <- func() { _, _ = upstream.Write(buf[:n]) }
			<-t.Context().Done()
			return
		}
		trap.gate.RLock()
		_, _ = upstream.Write(buf[:n])
		trap.gate.RUnlock()
	}
}

func TestACrashOfPostgresLosesNoReportedWrite(t *testing.T) {
	server := storagetest.StartPostgres(t, storagetest.Loopback, false)
	const note Setting[int] = "note"

	t.Run("another transaction gets the id of the one that was lost", func(t *testing.T) {
		database := server.Database(t)
		trap := newCommitTrap(t, database)
		w, other := joinFleet(t, trap.url, "a"), joinFleet(t, database, "b")
		trap.armed.Store(true)
		reported := make(chan error)
		go func() { reported <- note.Put(w.ctx, w.Org, "mine", 1) }()
		<-trap.caught
		server.Crash()
		for i := range 20 {
			must(t, note.Put(other.ctx, other.Org, "other's", i))
		}
		trap.gate.Unlock()
		must(t, <-reported)
		w.got(note.Get(w.ctx, w.Org, "mine")).is(1)
	})

	t.Run("the COMMIT arrives while its outcome is asked for", func(t *testing.T) {
		database := server.Database(t)
		trap := newCommitTrap(t, database)
		w, other := joinFleet(t, trap.url, "a"), joinFleet(t, database, "b")
		trap.armed.Store(true)
		reported := make(chan error)
		go func() { reported <- w.AddStored(w.ctx, 1) }()
		passOn := <-trap.caught
		trap.gate.Unlock()
		for waiting := 0; waiting == 0; {
			must(t, other.db.QueryRowContext(w.ctx, `SELECT COUNT(*) FROM pg_locks WHERE NOT granted`).Scan(&waiting))
		}
		passOn()
		must(t, <-reported)
		w.got(queryAll(w.reader(w.ctx), scanValue[int], `SELECT stored_bytes FROM orgs WHERE org = 'one'`)).is([]int{1})
	})

	t.Run("the server's default is not to wait for its log", func(t *testing.T) {
		w := joinFleet(t, server.Database(t)+"?synchronous_commit=off", "a")
		must(t, w.writeExclusive(w.ctx, func(in querier) error {
			w.got(queryAll(in, scanValue[string], `SHOW synchronous_commit`)).is([]string{"on"})
			return nil
		}))
	})

	t.Run("tokens do not pile up", func(t *testing.T) {
		database := server.Database(t)
		w := joinFleet(t, database, "a")
		count := func() result {
			return w.got(queryAll(w.reader(w.ctx), scanValue[int], `SELECT COUNT(*) FROM write_tokens`))
		}
		for i := range 50 {
			must(t, note.Put(w.ctx, w.Org, fmt.Sprint(i), i))
		}
		count().is([]int{1})
		_, err := w.db.ExecContext(w.ctx, `UPDATE write_tokens SET written_at = 0`)
		must(t, err)
		joinFleet(t, database, "a")
		count().is([]int{1})
	})
}
