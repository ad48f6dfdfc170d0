package branch

import (
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// transition is a State while one event is applied to it. This file chooses the next
// action, and finish.go takes in the end of one.
type transition struct {
	State
	effects []Effect
}

func (t *transition) emit(e Effect) { t.effects = append(t.effects, e) }

func (t *transition) reply(r Request, err error) {
	if r.ID != 0 {
		t.emit(Reply{To: r.ID, Err: err})
	}
}

func (v Verb) releases() bool { return v == Release || v == Scrap }

func (t *transition) dead() bool { return t.death.VM != 0 }

func (t *transition) releasing() bool { return len(t.queue) > 0 && t.queue[0].Verb.releases() }

func (t *transition) draining() bool {
	return t.serving.Verb == Drain || slices.ContainsFunc(t.queue, func(r Request) bool { return r.Verb == Drain })
}

// enqueue takes a request in, and hurries the action under way for one that cannot wait.
func (t *transition) enqueue(r Request) {
	if r.Verb.releases() {
		t.queue = slices.Insert(t.queue, 0, r)
	} else {
		t.queue = append(t.queue, r)
	}
	if t.doing != "" {
		t.hurry(r.Verb)
	}
}

// putBack makes r the next request, after any release.
func (t *transition) putBack(r Request) {
	at := 0
	for at < len(t.queue) && t.queue[at].Verb.releases() && !r.Verb.releases() {
		at++
	}
	t.queue = slices.Insert(t.queue, at, r)
}

// moveUp makes the first request with a verb the next, after any release.
func (t *transition) moveUp(v Verb) {
	if at := slices.IndexFunc(t.queue, func(r Request) bool { return r.Verb == v }); at >= 0 {
		r := t.queue[at]
		t.queue = slices.Delete(t.queue, at, at+1)
		t.putBack(r)
	}
}

// hurry limits how long the action under way may keep a request with the given verb waiting.
func (t *transition) hurry(v Verb) {
	startsVM := t.doing == Load || t.doing == Greet || t.doing == Replace // so there is no work to save
	switch {
	case t.doing == Destroy:
	case v == Scrap, v == Release && startsVM:
		t.emit(Cancel{Cause: ErrReleased, Kill: true})
	case v == Release:
		t.emit(Cancel{After: ReleasePatience, Cause: ErrReleased, Kill: true})
	case v == Drain:
		t.emit(Cancel{After: DrainPatience, Cause: ErrDrained})
	}
}

// advance starts the next action, or answers a request that needs none. It reports false
// if there is nothing to do.
func (t *transition) advance() bool {
	switch {
	case t.stale && !t.releasing():
		t.start(Replace, Request{})
	case t.dead() && !t.stale && (!t.releasing() || t.death.Ending.KeepsDisk()):
		t.chores = nil // they were for the VM, and Recover writes the row
		t.start(Recover, Request{})
	case len(t.chores) > 0 && !t.releasing():
		chore := t.chores[0]
		t.chores = t.chores[1:]
		t.start(chore, Request{})
	case len(t.owed) > 0:
		t.emit(t.owed[0])
		t.owed = t.owed[1:]
	case len(t.queue) > 0:
		r := t.queue[0]
		t.queue = t.queue[1:]
		t.serve(r)
	default:
		return false
	}
	return true
}

func (t *transition) serve(r Request) {
	action := t.actionFor(r.Verb)
	switch {
	case t.Phase == api.StateReleased && !r.Verb.releases():
		t.reply(r, ErrReleased)
	case action == "":
		t.reply(r, nil)
	default:
		t.start(action, r)
	}
}

// actionFor returns what a verb needs next, or "" if it needs nothing.
func (t *transition) actionFor(v Verb) Action {
	switch {
	case t.Phase == api.StateReleased:
		return ""
	case v == Release && t.vm != 0 && !t.dead() && !t.stale:
		return Checkpoint
	case v.releases():
		return Destroy
	}
	return actions[t.Phase][v]
}

// actions has, for each phase in which a branch takes requests, what each verb needs next.
var actions = map[api.State]map[Verb]Action{
	// Whoever asks anything of a new branch waits for its VM.
	api.StateCreating: {Use: Load, Resume: Load, Commit: Load, Suspend: Load, Hibernate: Load, Configure: Load},
	api.StateHibernated: {
		Use: Load, Resume: Load, Commit: Load,
		Save: Checkpoint, Configure: Amend, Flush: Record, Reclaim: Recover,
	},
	api.StateRunning: {
		Use: Serve, Suspend: Pause, Commit: Snapshot,
		Hibernate: Sleep, Drain: Sleep, Save: Checkpoint, Settle: CommitEnd, Configure: Amend, Flush: Record,
	},
	api.StateSuspended: {
		Use: Unpause, Resume: Unpause, Commit: Snapshot,
		Hibernate: Sleep, Drain: Sleep, Save: Checkpoint, Settle: CommitEnd, Configure: Amend, Flush: Record,
	},
}

func (t *transition) start(action Action, r Request) {
	t.doing, t.serving = action, r
	do := Do{Action: action, For: r}
	switch action {
	case Load, Replace:
		t.lastVM++
		t.vm, t.death, t.stale, t.admitted = t.lastVM, Died{}, false, true
		do.VM = t.vm
		if t.Phase == api.StateHibernated {
			t.Phase = api.StateResuming
		}
		if t.Phase == api.StateCreating {
			do.Then = api.StateRunning
		}
	case Recover:
		do.Then, do.Death, do.GiveUp = api.StateHibernated, t.death, t.givesUp()
	case Sleep:
		do.Then = api.StateHibernated
	case Destroy:
		do.Then = api.StateReleased
	default:
	}
	t.emit(do)
	if r.Verb == Release {
		t.hurry(Release)
	}
	if t.draining() {
		t.hurry(Drain)
	}
}

// givesUp reports whether the saved machine would only fail again, as the VM that has ended did.
func (t *transition) givesUp() bool {
	switch t.death.Ending {
	case Crashed:
		return t.lostSinceSave || t.Phase == api.StateResuming
	case Lost:
		return t.lostSinceSave
	default:
		return false
	}
}
