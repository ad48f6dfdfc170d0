// Package record reads and writes what the catalog says of one branch that is in use: its row, its
// head, its execs and its events. It starts no VM, and does not decide what happens to the branch.
//
// Each commit and each change of state is written by Record.WriteInState (write.go). A change that has
// happened but cannot be written, as on a full disk, is postponed: the Record's readers see it at once,
// and the next write includes it.
package record

import (
	"log/slog"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Config ties a Record to the owner of its branch. No function is called under the Record's lock.
type Config struct {
	Repo *repo.Repo
	Log  *slog.Logger
	// Present returns the state that the row is to be written with now, and the branch's active time.
	Present func() (api.State, time.Duration)
	// Written is called with each update that has become durable.
	Written func(catalog.Update)
	// Changed is called after each write and each postponement, once readers see it.
	Changed func()
	// RetryLater is called when WriteOrPostpone could not write. The owner should call WriteIfStale in a while.
	RetryLater func()
}

// Record is one branch's entry in the catalog. Any goroutine may call Row, HasPostponed, Execs and
// FindExec. The other methods belong to the branch's writer, which is one goroutine at a time.
type Record struct {
	cfg  Config
	repo *repo.Repo
	id   string

	// Only the writer uses these.
	head     catalog.Commit          // The commit that the row names, once it has been read.
	commands map[string]catalog.Exec // The rows of the commands that the branch's VM runs, by id.
	held     *store.Hold             // Pages that a postponed row names, or nil.

	// mu guards the fields below, and no other lock is taken under it. Only the writer changes them,
	// so it may read them without the lock.
	mu             sync.Mutex
	row            catalog.Branch
	hasPostponed   bool
	postponedExecs map[string]catalog.Exec // Replaced, and never changed, so that readers may keep it.
}

// New returns the Record of a branch whose row is as given. It reads and writes nothing.
func New(cfg Config, row catalog.Branch) *Record {
	return &Record{cfg: cfg, repo: cfg.Repo, id: row.ID, row: row, commands: map[string]catalog.Exec{}}
}

// Row returns the row as it was last written or postponed. Its state and its active time may lag
// behind the branch's.
func (r *Record) Row() catalog.Branch {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.row
}

// HasPostponed reports whether the catalog lacks a change that readers already see.
func (r *Record) HasPostponed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hasPostponed
}
