package branch

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// transition is a State while one event is applied to it.
type transition struct {
	State
	effects []Effect
}

func (t *transition) reply(r Request, err error) {
	t.effects = append(t.effects, Reply{To: r.ID, Err: err})
}

func (t *transition) do(action Action, r Request) {
	t.doing, t.serving = action, r
	t.effects = append(t.effects, Do{Action: action, For: r.ID})
}

func (t *transition) releasing() bool { return len(t.queue) > 0 && t.queue[0].Verb == Release }

func (t *transition) enqueue(r Request) {
	if r.Verb != Release {
		t.queue = append(t.queue, r)
		return
	}
	if t.doing != "" && t.doing != Destroy && !t.releasing() {
		t.effects = append(t.effects, Cancel{})
	}
	t.queue = slices.Insert(t.queue, 0, r)
}

// advance starts the next action, or answers a request that needs none.
func (t *transition) advance() {
	if t.dead != nil && !t.releasing() {
		t.doing, t.serving = Bury, Request{}
		t.effects = append(t.effects, Do{Action: Bury, Cause: t.dead})
		return
	}
	r := t.queue[0]
	t.queue = t.queue[1:]
	action := t.actionFor(r.Verb)
	switch {
	case t.Phase == api.StateReleased && r.Verb != Release:
		t.reply(r, ErrReleased)
	case action == "":
		t.reply(r, nil)
	default:
		if action == Load && t.Phase == api.StateHibernated {
			t.Phase = api.StateResuming
		}
		t.do(action, r)
	}
}

// actionFor returns what a verb needs next, or "" if it needs nothing.
func (t *transition) actionFor(v Verb) Action {
	switch {
	case t.Phase == api.StateReleased:
		return ""
	case v == Release:
		return Destroy
	case v == Configure && t.Phase != api.StateCreating:
		return Amend
	case t.Phase == api.StateHibernated && (v == Suspend || v == Hibernate || v == Settle):
		return ""
	case t.Phase == api.StateCreating && v == Settle:
		return ""
	case t.Phase == api.StateHibernated || t.Phase == api.StateCreating:
		return Load
	case t.Phase == api.StateSuspended && (v == Use || v == Resume):
		return Unpause
	case t.Phase == api.StateRunning && v == Suspend:
		return Pause
	}
	return map[Verb]Action{Use: Serve, Commit: Snapshot, Settle: CommitEnd, Hibernate: Sleep}[v]
}

func (t *transition) finish(e Finished) {
	action, r, err := t.doing, t.serving, e.Err
	t.doing, t.serving = "", Request{}
	switch {
	case action == "":
		return
	case action == Bury:
		t.loseVM(api.StateHibernated, e.At)
		return
	case err != nil && action == Load:
		t.failLoad(e.At)
	case err == nil:
		t.succeed(action, e.At)
	}
	if woke := action == Load || action == Unpause; woke {
		// A request wakes a branch once, or one that always dies would spin.
		if err = cmp.Or(err, t.dead); err == nil && !t.releasing() {
			t.queue = slices.Insert(t.queue, 0, r)
			return
		}
		err = cmp.Or(err, ErrReleased)
	}
	if err != nil && t.releasing() && action != Destroy {
		err = ErrReleased
	}
	t.reply(r, err)
}

func (t *transition) failLoad(at time.Time) {
	if t.Phase == api.StateResuming {
		t.loseVM(api.StateHibernated, at)
	}
	t.dead = nil
}

func (t *transition) succeed(action Action, at time.Time) {
	switch action {
	case Load:
		t.Phase, t.since = api.StateRunning, at
	case Unpause:
		t.Phase = api.StateRunning
	case Pause:
		t.Phase = api.StateSuspended
	case Sleep:
		t.loseVM(api.StateHibernated, at)
	case Destroy:
		t.loseVM(api.StateReleased, at)
	case Serve, Amend, Snapshot, CommitEnd, Bury:
	}
}

func (t *transition) loseVM(phase api.State, at time.Time) {
	t.Phase, t.active, t.since, t.dead = phase, t.Active(at), time.Time{}, nil
}
