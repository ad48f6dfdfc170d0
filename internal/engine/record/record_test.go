package record_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/engine/record"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/repo/repotest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// owner is a Record of the hibernated branch "main", whose head is c3, with what it has told its owner.
type owner struct {
	*record.Record
	rows    *catalog.Org
	id      string
	state   api.State
	active  time.Duration
	written []catalog.Update
	retries int
}

func newOwner(t *testing.T) *owner {
	rows := repotest.RowsWithRefs(t)
	dir := t.TempDir()
	files, err := vfs.NewMeter(dir, nil)
	faulttest.Must(t, err)
	r, err := repo.New(repo.Config{Catalog: rows, Files: files, Dir: dir, Pages: store.NewCache(1 << 20), Sharing: repo.Unshared(rows)})
	faulttest.Must(t, err)
	t.Cleanup(func() { faulttest.Must(t, r.Close()) })
	row, err := r.FindBranch(t.Context(), "main")
	faulttest.Must(t, err)

	o := &owner{rows: rows, id: row.ID, state: row.State}
	o.Record = record.New(record.Config{
		Repo:       r,
		Log:        slog.New(slog.DiscardHandler),
		Present:    func() (api.State, time.Duration) { return o.state, o.active },
		Written:    func(u catalog.Update) { o.written = append(o.written, u) },
		Changed:    func() {},
		RetryLater: func() { o.retries++ },
	}, row)
	_, err = o.OpenLog(t.Context())
	faulttest.Must(t, err)
	return o
}

func (o *owner) exec(state api.ExecState) catalog.Exec {
	return catalog.Exec{Branch: o.id, ID: "ex-aa00000000000000", State: state}
}

func TestAPostponedChangeIsSeenAtOnceAndIsInTheNextWrite(t *testing.T) {
	ctx, o := t.Context(), newOwner(t)
	u := o.NewUpdate()
	u.Execs = []catalog.Exec{o.exec(api.ExecRunning)}
	faulttest.Must(t, o.Write(ctx, u))

	// No branch has this id, so the write fails.
	unwritable := o.Row()
	unwritable.ID = "br-ff00000000000000"
	o.WriteOrPostpone(ctx, o.state, unwritable, o.exec(api.ExecFailed))
	if !o.HasPostponed() || o.retries != 1 {
		t.Fatalf("after a failed write: postponed is %v, with %d retries", o.HasPostponed(), o.retries)
	}
	seen, err := o.FindExec(ctx, "ex-aa")
	faulttest.Must(t, err)
	running, err := o.Execs(ctx, api.ExecRunning)
	faulttest.Must(t, err)
	if seen.State != api.ExecFailed || len(running) > 0 || len(o.Commands()) > 0 {
		t.Errorf("the exec is %s, and %d rows and %d commands are running", seen.State, len(running), len(o.Commands()))
	}

	o.Postpone(u.Branch)
	o.WriteIfStale(ctx)
	stored, err := o.rows.Execs(ctx, o.id, false)
	faulttest.Must(t, err)
	if o.HasPostponed() || len(stored) != 1 || stored[0].State != api.ExecFailed {
		t.Errorf("after the next write: postponed is %v, and the catalog has %+v", o.HasPostponed(), stored)
	}
}

func TestOnlyAStaleRowIsWritten(t *testing.T) {
	o := newOwner(t)
	o.WriteIfStale(t.Context())
	o.state = api.StateRunning
	o.WriteIfStale(t.Context())
	o.WriteIfStale(t.Context())
	if len(o.written) != 1 || o.Row().State != api.StateRunning {
		t.Errorf("%d writes left the row %s", len(o.written), o.Row().State)
	}
}

func TestEachWriteCountsTheActiveTimeSinceTheLast(t *testing.T) {
	o := newOwner(t)
	var used []float64
	for _, o.active = range []time.Duration{2 * time.Second, 7 * time.Second} {
		faulttest.Must(t, o.Write(t.Context(), o.NewUpdate()))
		used = append(used, o.written[len(o.written)-1].Used.Seconds)
	}
	if !slices.Equal(used, []float64{2, 5}) {
		t.Errorf("the writes counted %v seconds", used)
	}
}

func TestARecoveryPointBecomesTheHeadWithItsEvents(t *testing.T) {
	ctx, o := t.Context(), newOwner(t)
	u := o.NewUpdate()
	u.Branch.Recovery = &catalog.RecoveryPoint{StoredBytes: 4096}
	faulttest.Must(t, o.WriteInState(ctx, api.StateRunning, u))
	faulttest.Must(t, o.CommitRecoveryPoint(ctx))

	head, row := o.Head(), o.Row()
	if head.Parent != repotest.FullID("c3") || head.Depth != 3 || head.StoredBytes != 4096 || row.Head != head.ID || row.Recovery != nil {
		t.Errorf("got the head %+v, in the row %+v", head, row)
	}
	events, err := o.rows.Events(ctx, o.id, 0, 10)
	faulttest.Must(t, err)
	var got []string
	for _, e := range events {
		got = append(got, fmt.Sprint(e.Seq, " ", e.Type, " ", e.State))
	}
	want := []string{
		fmt.Sprint("1 ", api.EventStateChanged, " running"),
		fmt.Sprint("2 ", api.EventCommit, " hibernated"),
		fmt.Sprint("3 ", api.EventStateChanged, " hibernated"),
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the events %q, want %q", got, want)
	}
}
