package record

import (
	"cmp"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// addEvents adds to an update the events that lead to it from the last event. A branch has no events
// until it has run.
func (r *Record) addEvents(u *catalog.Update) {
	row := &u.Branch
	// A damaged row has lost the events' numbers, and nobody is told of a throwaway fork.
	if row.Damaged || row.TrialOf != "" {
		return
	}
	row.LastEvent = r.row.LastEvent
	row.Announced = r.row.Announced
	add := func(kind api.EventType, e api.Event) {
		row.LastEvent++
		e.Seq = row.LastEvent
		e.Type = kind
		e.Time = time.Now().UTC()
		e.Org = r.repo.Catalog.ID
		e.Branch = r.id
		e.Name = row.Name
		e.State = row.State
		e.CommitID = cmp.Or(e.CommitID, row.Head)
		u.Events = append(u.Events, e)
	}
	previous := cmp.Or(row.Announced, r.row.State)
	commits := u.Commits()
	if previous == api.StateCreating {
		if row.State != api.StateRunning {
			return
		}
		add(row.Origin, api.Event{})
		previous = row.State
		// A commit that the branch made while it was being created is announced only now.
		if r.head.Branch == r.id {
			commits = []*catalog.Commit{&r.head}
		}
	}
	for _, c := range commits {
		add(
			api.EventCommit,
			api.Event{CommitID: c.ID, Kind: c.Kind, OutputSeq: c.OutputSeq, ExecID: c.ExecID, ExitCode: c.Outcome.ExitCode},
		)
	}
	row.Announced = row.State
	if row.State != previous {
		add(api.EventStateChanged, api.Event{Previous: previous, Reason: row.Reason})
	}
}
