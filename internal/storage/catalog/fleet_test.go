package catalog

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/storagetest"
)

func TestAFleetOnPostgres(t *testing.T) {
	server := storagetest.StartPostgres(t, storagetest.Loopback, false)
	for name, test := range map[string]func(*testing.T, string){
		"only the owner moves a head":           onlyTheOwnerMovesAHead,
		"a branch is claimed once":              aBranchIsClaimedOnce,
		"hosts race for a name":                 hostsRaceForAName,
		"a cut transaction is applied once":     aCutTransactionIsAppliedOnce,
		"a catalog is copied in whole":          aCatalogIsCopiedInWhole,
		"hosts change their master key in turn": hostsChangeTheirMasterKeyInTurn,
		"hosts may start at once":               hostsMayStartAtOnce,
		"a lock that failed has no holder":      aLockThatFailedHasNoHolder,
		"a late host spares a new org":          aLateHostSparesANewOrgOfTheSameName,
	} {
		t.Run(name, func(t *testing.T) { test(t, server.Database(t)) })
	}
}

func postgresOpener(t testing.TB, database string) opener {
	return func(master seal.Key) (*Catalog, error) {
		return OpenPostgres(t.Context(), PostgresAddress{URL: database}, master)
	}
}

func joinFleet(t *testing.T, database, id string) testOrg {
	w := openTestOrg(t, postgresOpener(t, database), "one")
	_, err := w.Join(w.ctx, api.Host{ID: id}, time.Hour)
	must(t, err)
	return w
}

func (w testOrg) advance(branch, commit string) error {
	b, err := w.Branch(w.ctx, branch)
	must(w.t, err)
	c := Commit{ID: commit, Branch: branch, Parent: b.Head}
	b.Head = commit
	return w.Apply(w.ctx, Update{Branch: b, Commit: &c})
}

func onlyTheOwnerMovesAHead(t *testing.T, database string) {
	a, b := joinFleet(t, database, "a"), joinFleet(t, database, "b")
	a.branch("x", "")
	a.got(a.Lock(a.ctx, "name")).is(a.Epoch())
	must(t, a.advance("x", "1"))
	b.wantError(ErrNotOwner, b.advance("x", "2"))
	b.wantError(ErrNotOwner, b.Claim(b.ctx, "x"))
	b.got(b.Lock(b.ctx, "name")).is(a.Epoch())
	b.got(b.EndExpiredLeases(b.ctx)).is([]string(nil))

	must(t, a.Renew(a.ctx, api.Host{ID: "a"}, -time.Second))
	b.got(b.EndExpiredLeases(b.ctx)).is([]string{"a"})
	b.got(b.EndedLeases(b.ctx, []Epoch{a.Epoch(), b.Epoch()})).is([]Epoch{a.Epoch()})
	b.got(b.Unowned(b.ctx, 9)).is([]BranchRef{{"one", "x"}})
	a.wantError(ErrLeaseLost, a.Renew(a.ctx, api.Host{ID: "a"}, time.Hour))
	a.wantError(ErrLeaseLost, a.advance("x", "2"))
	a.wantError(ErrLeaseLost, a.AddTemplate(a.ctx, Template{ID: "t"}))
	b.got(b.Lock(b.ctx, "name")).is(b.Epoch())
	must(t, b.Claim(b.ctx, "x"))
	must(t, b.advance("x", "3"))

	// A host that joins again gets a new epoch, and so does not own what it had.
	again := joinFleet(t, database, "a")
	again.wantError(ErrNotOwner, again.advance("x", "4"))
	joinFleet(t, database, "b")
	b.wantError(ErrLeaseLost, b.advance("x", "4"))
	b.got(b.History(b.ctx, "3")).hasIDs("1 3")
}

// race returns how many of the hosts succeed. The others must fail with refusal.
func race(hosts []testOrg, refusal error, try func(int, testOrg) error) int64 {
	var won atomic.Int64
	var all sync.WaitGroup
	for i, w := range hosts {
		all.Go(func() {
			if err := try(i, w); err == nil {
				won.Add(1)
			} else {
				w.wantError(refusal, err)
			}
		})
	}
	all.Wait()
	return won.Load()
}

func aBranchIsClaimedOnce(t *testing.T, database string) {
	hosts := []testOrg{joinFleet(t, database, "a"), joinFleet(t, database, "b"), joinFleet(t, database, "c")}
	for i := range 30 {
		id, w := fmt.Sprint(i), hosts[0]
		w.branch(id, "")
		must(t, w.Disown(w.ctx, id))
		w.got(race(hosts, ErrNotOwner, func(_ int, w testOrg) error { return w.Claim(w.ctx, id) }), nil).is(int64(1))
	}
}

func hostsRaceForAName(t *testing.T, database string) {
	hosts := []testOrg{joinFleet(t, database, "a"), joinFleet(t, database, "b"), joinFleet(t, database, "c")}
	hosts[0].branch("x", "")
	must(t, hosts[0].advance("x", "1"))
	for round := range 30 {
		name := fmt.Sprint("name", round)
		hosts[0].got(race(hosts, ErrNameTaken, func(i int, w testOrg) error {
			if i == 0 {
				return w.PutTag(w.ctx, api.Tag{Name: name, Commit: "1"}, false)
			}
			return w.AddBranches(w.ctx, nil, Branch{ID: fmt.Sprint(name, i), Name: name})
		}), nil).is(int64(1))
	}
}

// cutAtCommit returns the URL of a proxy that, when armed, cuts the next connection to
// send a commit: after it has passed that on, or before.
func cutAtCommit(t *testing.T, database string, armed, passed *atomic.Bool) string {
	u, err := url.Parse(database + "?sslmode=disable")
	must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	server := u.Host
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go func() {
				defer client.Close()
				upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", server)
				if err != nil {
					return
				}
				defer upstream.Close()
				go func() { _, _ = io.Copy(client, upstream) }()
				buf := make([]byte, 1<<16)
				for n, err := client.Read(buf); err == nil; n, err = client.Read(buf) {
					cut := bytes.Contains(buf[:n], []byte("commit\x00")) && armed.Swap(false)
					if cut {
						_ = client.Close()
					}
					if !cut || passed.Load() {
						_, _ = upstream.Write(buf[:n])
					}
				}
			}()
		}
	}()
	u.Host = listener.Addr().String()
	return u.String()
}

func aCutTransactionIsAppliedOnce(t *testing.T, database string) {
	var armed, passed atomic.Bool
	w := joinFleet(t, cutAtCommit(t, database, &armed, &passed), "a")
	w.branch("x", "")
	for _, id := range []string{"resent", "kept"} { // a second insert of the one that arrived would fail
		armed.Store(true)
		passed.Store(id == "kept")
		must(t, w.advance("x", id))
		w.got(armed.Load(), nil).is(false)
	}
	w.got(w.History(w.ctx, "kept")).hasIDs("resent kept")
}

func aCatalogIsCopiedInWhole(t *testing.T, database string) {
	from := openTestOrg(t, newSQLite(t), "one")
	must(t, from.AddWebhook(from.ctx, api.Webhook{ID: "hook"}))
	s := newSample()
	s.write(from)
	from.branch("long", "")
	for i := range 300 {
		from.commit("long", fmt.Sprint(999-i))
	}
	b, err := from.Branch(from.ctx, "long")
	must(t, errors.Join(err, from.Apply(from.ctx, Update{Branch: b, Events: []api.Event{{Branch: "long", Seq: 1}}})))

	c, err := OpenPostgres(t.Context(), PostgresAddress{URL: database}, seal.Key{9})
	must(t, err)
	defer c.Close()
	var queued []string
	c.Queue = func(_ context.Context, _ *sql.Tx, d DeliveryRef) error {
		queued = append(queued, d.Org+" "+d.Webhook)
		return nil
	}
	from.wantError(ErrNameTaken, c.CopyIn(from.ctx, []Move{{From: from.Org, As: "two"}, {From: from.Org, As: "two"}}))
	from.got(c.Orgs(from.ctx)).is([]*Org(nil))
	queued = nil
	must(t, c.CopyIn(from.ctx, []Move{{From: from.Org, As: "two"}}))
	from.got(queued, nil).is([]string{"two hook"})
	to, err := c.Org(from.ctx, "two")
	must(t, err)
	from.got(to.Commit(from.ctx, s.commit.ID)).is(s.commit)
	from.got(to.InspectRows(from.ctx)).is([]error{})
	names, err := queryAll(from.reader(from.ctx), scanValue[string], `SELECT m.name FROM sqlite_master AS m, pragma_table_info(m.name) AS c WHERE c.name = 'org' AND m.type = 'table'`)
	must(t, err)
	for _, table := range names {
		want, err := queryAll(from.reader(from.ctx), scanValue[int], `SELECT COUNT(*) FROM `+table)
		must(t, err)
		from.got(queryAll(to.reader(from.ctx), scanValue[int], `SELECT COUNT(*) FROM `+table)).is(want)
	}
	from.got(len(names), nil).is(len(tablesToCopy) + len([]string{"orgs", "locks"}))
}

func aLockThatFailedHasNoHolder(t *testing.T, database string) {
	w := joinFleet(t, database, "a")
	_, err := w.db.ExecContext(w.ctx, `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$;
		CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON locks INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()`)
	must(t, err)
	if holder, err := w.Lock(w.ctx, "name"); holder != 0 || err == nil {
		t.Errorf("Lock = %v, %v; want no holder, and an error", holder, err)
	}
}

func aLateHostSparesANewOrgOfTheSameName(t *testing.T, database string) {
	first, late := joinFleet(t, database, "a"), joinFleet(t, database, "b")
	must(t, first.Delete(first.ctx))
	next := joinFleet(t, database, "c")

	_, err := late.Lock(late.ctx, "collect")
	late.wantError(ErrOrgRemoved, err)
	late.wantError(ErrOrgRemoved, late.AddBranches(late.ctx, nil, Branch{ID: "x"}))
	late.wantError(ErrOrgRemoved, late.PutAPIKey(late.ctx, APIKey{Digest: []byte{1}}))
	late.wantError(ErrOrgRemoved, late.Delete(late.ctx))
	kept, err := next.FindOrg(next.ctx, next.ID)
	must(t, err)
	next.got(kept.Key, nil).is(next.Key)
}

func hostsMayStartAtOnce(t *testing.T, database string) {
	keys := make([]seal.Key, 3)
	var hosts sync.WaitGroup
	for i := range keys {
		hosts.Go(func() {
			w := joinFleet(t, database, fmt.Sprint(i))
			own, err := w.FleetOrg(w.ctx)
			must(t, err)
			keys[i] = own.Key
			orgs, err := w.Orgs(w.ctx)
			w.got(len(orgs), err).is(1)
		})
	}
	hosts.Wait()
	if keys[0] != keys[1] || keys[0] != keys[2] {
		t.Error("the hosts have different secrets")
	}
}

func hostsChangeTheirMasterKeyInTurn(t *testing.T, database string) {
	old, next := testKey, seal.Key{7}
	start := func(masters ...seal.Key) *Catalog {
		c, err := OpenPostgres(t.Context(), PostgresAddress{URL: database}, masters...)
		must(t, err)
		t.Cleanup(func() { must(t, c.Close()) })
		return c
	}
	w := joinFleet(t, database, "a")
	halfway := start(old, next)
	start(next, old)
	for _, c := range []*Catalog{halfway, start(next)} {
		o, err := c.Org(t.Context(), w.ID)
		w.got(o.Key, err).is(w.Key)
	}
	_, err := OpenPostgres(t.Context(), PostgresAddress{URL: database}, old)
	w.wantError(ErrWrongKey, err)
}

// BenchmarkCommands makes the two transactions of a command, from 32 branches of 4 hosts at once.
func BenchmarkCommands(b *testing.B) {
	database, ctx := storagetest.StartPostgres(b, storagetest.Loopback, true).Database(b), b.Context()
	var left atomic.Int64
	var runners []func()
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	for host := range 4 {
		c, err := postgresOpener(b, database)(testKey)
		check(err)
		defer c.Close()
		o, err := c.Org(ctx, "one")
		check(err)
		_, err = c.Join(ctx, api.Host{ID: fmt.Sprint(host)}, time.Hour)
		check(err)
		for range 8 {
			row := Branch{ID: BranchID.New(), State: api.StateRunning}
			check(o.AddBranches(ctx, nil, row))
			runners = append(runners, func() {
				for n := left.Add(-1); n >= 0; n = left.Add(-1) {
					e, made, used := Exec{Branch: row.ID, ID: ExecID.New()}, newSample().commit, Usage{Seconds: 1}
					check(o.Apply(ctx, Update{Branch: row, Execs: []Exec{e}, Used: used}))
					made.ID, made.Branch, made.Parent, made.Metadata = CommitID.New(), row.ID, row.Head, nil
					row.Head = made.ID
					check(o.Apply(ctx, Update{Branch: row, Commit: &made, Execs: []Exec{e}, Used: used, Events: []api.Event{{Branch: row.ID, Seq: uint64(n)}}}))
				}
			})
		}
	}
	left.Store(int64(b.N))
	b.ResetTimer()
	var all sync.WaitGroup
	for _, run := range runners {
		all.Go(run)
	}
	all.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commands/s")
}
