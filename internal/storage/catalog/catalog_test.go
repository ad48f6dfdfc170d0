package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/storagetest"
)

var testKey = seal.Key{1, 2, 3}

// contract is what a catalog does on every database. Together its tests run
// every query.
var contract = map[string]func(testOrg){
	"rows come back whole":             rowsComeBackWhole,
	"orgs are apart":                   orgsAreApart,
	"an org is made once":              anOrgIsMadeOnce,
	"a wrong key is refused":           aWrongKeyIsRefused,
	"a newer catalog is refused":       aNewerCatalogIsRefused,
	"a moved detail is damage":         aMovedDetailIsDamage,
	"writes are all or nothing":        writesAreAllOrNothing,
	"prefixes":                         prefixes,
	"branch names":                     branchNames,
	"tags":                             tags,
	"execs":                            execs,
	"history":                          history,
	"collect keeps what is named":      collectKeepsWhatIsNamed,
	"settings and usage":               settingsAndUsage,
	"keys, events and deliveries":      keysEventsAndDeliveries,
	"a webhook is paused and disabled": aWebhookIsPausedAndDisabled,
	"retention":                        retention,
	"a release has a grace":            aReleaseHasAGrace,
	"a late fork keeps its commit":     aLateForkKeepsItsCommit,
	"damage stops a collection":        damageStopsACollection,
	"a damaged branch can be released": aDamagedBranchCanBeReleased,
	"rotation":                         rotation,
	"a history is added whole":         aHistoryIsAddedWhole,
	"discard":                          discard,
	"volumes":                          volumes,
}

// opener opens one database, again at each call.
type opener func(master seal.Key) (*Catalog, error)

func TestSQLite(t *testing.T) {
	runContract(t, newSQLite)
	t.Run("writers share a transaction", func(t *testing.T) { writersShareATransaction(openTestOrg(t, newSQLite(t), "one")) })
}

func newSQLite(t *testing.T) opener {
	path := filepath.Join(t.TempDir(), "what? 100% #1.db")
	return func(master seal.Key) (*Catalog, error) { return OpenSQLite(t.Context(), path, master) }
}

func TestPostgres(t *testing.T) {
	server := storagetest.StartPostgres(t, storagetest.Loopback, false)
	runContract(t, func(t *testing.T) opener { return postgresOpener(t, server.Database(t)) })
}

func runContract(t *testing.T, newDatabase func(*testing.T) opener) {
	for name, test := range contract {
		t.Run(name, func(t *testing.T) { test(openTestOrg(t, newDatabase(t), "one")) })
	}
}

// testOrg is one org in a database of its own.
type testOrg struct {
	*Org
	t    *testing.T
	ctx  context.Context
	open opener
}

func openTestOrg(t *testing.T, open opener, org string) testOrg {
	t.Helper()
	c, err := open(testKey)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	o, err := c.Org(t.Context(), org)
	must(t, err)
	return testOrg{Org: o, t: t, ctx: t.Context(), open: open}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w testOrg) wantError(want, err error) {
	w.t.Helper()
	if !errors.Is(err, want) {
		w.t.Errorf("got the error %v, want %v", err, want)
	}
}

// result is what a read returned.
type result struct {
	t     *testing.T
	value any
	err   error
}

func (w testOrg) got(value any, err error) result { return result{w.t, value, err} }

func (r result) is(want any) {
	r.t.Helper()
	if r.err != nil || !reflect.DeepEqual(r.value, want) {
		r.t.Errorf("got  %+v, %v\nwant %+v", r.value, r.err, want)
	}
}

// hasIDs compares the ids of a list of rows, or for tags their names.
func (r result) hasIDs(want string) {
	r.t.Helper()
	var ids []string
	rows := reflect.ValueOf(r.value)
	for i := range rows.Len() {
		id := rows.Index(i).FieldByName("ID")
		if !id.IsValid() {
			id = rows.Index(i).FieldByName("Name")
		}
		ids = append(ids, id.String())
	}
	result{r.t, strings.Join(ids, " "), r.err}.is(want)
}

func (r result) isMissing() {
	r.t.Helper()
	if !errors.Is(r.err, ErrNotFound) {
		r.t.Errorf("got %+v, %v; want ErrNotFound", r.value, r.err)
	}
}

func orgsAreApart(w testOrg) {
	s := newSample()
	s.write(w)
	w.got(w.InspectRows(w.ctx)).is([]error{})
	w.got(w.InspectFile(w.ctx)).is([]error(nil))
	w.branch("released", "")
	w.commit("released", "garbage")
	w.release("released")

	other := openTestOrg(w.t, w.open, "two")
	if other.Key == w.Key {
		w.t.Error("two orgs share a key")
	}
	w.got(other.Branch(w.ctx, s.branch.ID)).isMissing()
	w.got(other.BranchByName(w.ctx, s.branch.Name)).isMissing()
	w.got(other.BranchesByPrefix(w.ctx, s.branch.ID)).hasIDs("")
	w.got(other.Branches(w.ctx, false)).hasIDs("")
	w.got(other.Commit(w.ctx, s.commit.ID)).isMissing()
	w.got(other.CommitsByPrefix(w.ctx, s.commit.ID)).hasIDs("")
	w.got(other.Ancestor(w.ctx, s.commit.ID, 0)).isMissing()
	w.got(other.History(w.ctx, s.commit.ID)).hasIDs("")
	other.wantFamily(s.commit.ID, "", "")
	w.got(other.LastCommittedSeq(w.ctx, s.branch.ID)).is(uint64(0))
	w.got(other.ExecByKey(w.ctx, s.branch.ID, s.exec.Key)).isMissing()
	w.got(other.ExecsByPrefix(w.ctx, s.branch.ID, s.exec.ID)).hasIDs("")
	w.got(other.Execs(w.ctx, s.branch.ID, false)).hasIDs("")
	w.got(other.Tag(w.ctx, s.tag.Name)).isMissing()
	w.got(other.Tags(w.ctx)).hasIDs("")
	w.got(other.Template(w.ctx, s.template.ID)).isMissing()
	w.got(other.Volumes(w.ctx)).hasIDs("")

	w.wantError(ErrNotFound, other.Apply(w.ctx, Update{Branch: s.branch, Execs: []Exec{s.exec}}))
	w.wantError(ErrNotFound, other.AddBranches(w.ctx, nil, Branch{ID: "fork", Base: s.commit.ID}))
	w.wantError(ErrNotFound, other.PutTag(w.ctx, s.tag, true))
	w.wantError(ErrNotFound, other.DeleteTag(w.ctx, s.tag.Name))
	w.wantError(ErrNotFound, other.DeleteExec(w.ctx, s.branch.ID, s.exec.ID))
	w.wantError(ErrNotFound, other.DeleteTemplate(w.ctx, s.template.ID))
	must(w.t, other.Discard(w.ctx, "released"))
	other.collect(0, 0)

	// Each org has names of its own.
	must(w.t, other.AddBranches(w.ctx, nil, Branch{ID: "a", Name: s.branch.Name}, Branch{ID: "b", Name: s.tag.Name}))
	must(w.t, other.AddTemplate(w.ctx, Template{ID: s.template.ID}))
	w.collect(1, 1)
	s.verify(w)
}

func anOrgIsMadeOnce(w testOrg) {
	var callers sync.WaitGroup
	var orgs [8]*Org
	var errs [len(orgs)]error
	for i := range orgs {
		callers.Go(func() { orgs[i], errs[i] = w.Catalog.Org(w.ctx, "new") })
	}
	callers.Wait()
	must(w.t, errors.Join(errs[:]...))
	for _, o := range orgs {
		w.got(o.Key, nil).is(orgs[0].Key)
	}
}

func aWrongKeyIsRefused(w testOrg) {
	_, err := w.open(seal.Key{9})
	w.wantError(ErrWrongKey, err)
	w.got(openTestOrg(w.t, w.open, w.ID).Key, nil).is(w.Key)
}

func aNewerCatalogIsRefused(w testOrg) {
	_, err := w.db.ExecContext(w.ctx, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`)
	must(w.t, err)
	_, err = w.open(testKey)
	w.wantError(seal.ErrNewer, err)
}

func aMovedDetailIsDamage(w testOrg) {
	w.branch("main", "")
	w.commit("main", "a", "b")
	_, err := w.db.ExecContext(w.ctx, `UPDATE commits SET detail = (SELECT detail FROM commits WHERE id = 'a') WHERE id = 'b'`)
	must(w.t, err)
	_, err = w.Commit(w.ctx, "b")
	w.wantError(seal.ErrDamaged, err)
	// A collection that missed one commit's volumes would free its pages.
	_, err = w.Volumes(w.ctx)
	w.wantError(seal.ErrDamaged, err)
}

func writesAreAllOrNothing(w testOrg) {
	w.branch("main", "")
	w.wantError(ErrNotFound, w.AddBranches(w.ctx, nil, Branch{ID: "first"}, Branch{ID: "second", Base: "collected"}))
	w.wantError(ErrNotFound, w.Apply(w.ctx, Update{
		Branch: Branch{ID: "missing"}, Commit: &Commit{ID: "a", Branch: "main"},
		Execs: []Exec{{Branch: "main", ID: "e", State: api.ExecDone}},
	}))
	cancelled, cancel := context.WithCancel(w.ctx)
	cancel()
	w.wantError(context.Canceled, w.AddBranches(cancelled, nil, Branch{ID: "late"}))

	w.got(w.Branches(cancelled, false)).hasIDs("main")
	w.got(w.Commit(w.ctx, "a")).isMissing()
	w.got(w.Execs(w.ctx, "main", false)).hasIDs("")
}

func writersShareATransaction(w testOrg) {
	// together queues one write for each result, and returns how many transactions they saw.
	together := func(results ...error) int {
		seen := map[*sql.Tx]bool{}
		var writers sync.WaitGroup
		w.writeMu.Lock()
		for i, result := range results {
			writers.Go(func() {
				w.wantError(result, w.writeExclusive(w.ctx, func(q querier) error {
					seen[q.tx] = true
					if err := w.addBranch(q, Branch{ID: fmt.Sprint(len(results), i)}); err != nil {
						return err
					}
					return result
				}))
			})
		}
		for queued := 0; queued < len(results); runtime.Gosched() {
			w.pendingMu.Lock()
			queued = len(w.pending)
			w.pendingMu.Unlock()
		}
		w.writeMu.Unlock()
		writers.Wait()
		return len(seen)
	}
	w.got(together(nil, nil), nil).is(1)
	together(nil, ErrNameTaken, nil)
	w.got(w.Branches(w.ctx, false)).hasIDs("2 0 2 1 3 0 3 2")
}
