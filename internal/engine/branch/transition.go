package branch

import (
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// transition is a State while one event is applied to it. This file chooses the next
// action, and finish.go applies the result of an action that has ended.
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

func (v Verb) releases() bool { return v == Release || v == ForceRelease }

// dead reports whether the VM has ended, and the branch has yet to deal with that.
func (t *transition) dead() bool { return t.death.VM != 0 }

// setVM gives the branch a new VM, or none for zero, and drops what was known of the previous VM.
func (t *transition) setVM(vm VM) {
	t.vm = vm
	t.death = Died{}
	t.stale = false
}

// releasing reports whether a release is waiting. Releases are always at the front of the queue.
func (t *transition) releasing() bool { return len(t.queue) > 0 && t.queue[0].Verb.releases() }

// draining reports whether a drain is waiting or being served.
func (t *transition) draining() bool {
	return t.serving.Verb == Drain || slices.ContainsFunc(t.queue, func(r Request) bool { return r.Verb == Drain })
}

// enqueue adds a request to the queue. A release or a drain also limits the action under way.
func (t *transition) enqueue(r Request) {
	if r.Verb.releases() {
		t.queue = slices.Insert(t.queue, 0, r)
	} else {
		t.queue = append(t.queue, r)
	}
	if !t.Idle() {
		t.limitWait(r.Verb)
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

// moveUp makes the first request with the given verb the next request, after any release.
func (t *transition) moveUp(v Verb) {
	if at := slices.IndexFunc(t.queue, func(r Request) bool { return r.Verb == v }); at >= 0 {
		r := t.queue[at]
		t.queue = slices.Delete(t.queue, at, at+1)
		t.putBack(r)
	}
}

// limitWait limits how long the action under way may keep a request with the given verb waiting.
func (t *transition) limitWait(v Verb) {
	// A VM that is only starting has no work to save, so a release need not wait for it.
	startsVM := t.action == Load || t.action == AwaitGuest || t.action == Replace
	switch {
	case t.action == Destroy:
		// Destroy is never cancelled.
	case v == ForceRelease, v == Release && startsVM:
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
		// A release skips the recovery, unless the guest has left a disk that the head should get.
		// The follow-ups are dropped, since they concerned the dead VM and Recover writes the row.
		t.followUps = nil
		t.start(Recover, Request{})
	case len(t.followUps) > 0 && !t.releasing():
		followUp := t.followUps[0]
		t.followUps = t.followUps[1:]
		t.start(followUp, Request{})
	case len(t.heldReplies) > 0:
		t.emit(t.heldReplies[0])
		t.heldReplies = t.heldReplies[1:]
	case len(t.queue) > 0:
		r := t.queue[0]
		t.queue = t.queue[1:]
		t.serve(r)
	default:
		return false
	}
	return true
}

// serve starts the action that a request needs next, or answers the request if it needs none.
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
		return BringHeadUpToDate
	case v.releases():
		return Destroy
	}
	return actions[t.Phase][v]
}

// actions has, for each phase in which a branch takes requests, what each verb needs next. A verb
// that is missing needs nothing in that phase, and its request succeeds at once.
var actions = map[api.State]map[Verb]Action{
	// Whoever asks anything of a new branch waits for its VM.
	api.StateCreating: {Use: Load, Resume: Load, Commit: Load, Suspend: Load, Hibernate: Load, UseAsIs: Load},
	api.StateHibernated: {
		Use: Load, Resume: Load, Commit: Load,
		UpdateHead: BringHeadUpToDate, UseAsIs: ServeAsIs, Flush: WriteIfStale, RecoverOrphan: Recover,
	},
	api.StateRunning: {
		Use: Serve, Suspend: Pause, Commit: CommitManually,
		Hibernate: Sleep, Drain: Sleep, UpdateHead: BringHeadUpToDate, Settle: CommitEndedCommands, UseAsIs: ServeAsIs, Flush: WriteIfStale,
	},
	api.StateSuspended: {
		Use: Unpause, Resume: Unpause, Commit: CommitManually,
		Hibernate: Sleep, Drain: Sleep, UpdateHead: BringHeadUpToDate, Settle: CommitEndedCommands, UseAsIs: ServeAsIs, Flush: WriteIfStale,
	},
}

// start begins an action for a request. r is zero if the branch acts by itself.
func (t *transition) start(action Action, r Request) {
	t.action = action
	t.serving = r
	do := Do{Action: action, For: r}
	switch action {
	case Load, Replace:
		t.lastVM++
		t.setVM(t.lastVM)
		t.hasSeat = true
		do.VM = t.vm
		if t.Phase == api.StateHibernated {
			t.Phase = api.StateResuming
		}
		if t.Phase == api.StateCreating {
			do.Then = api.StateRunning
		}
	case Recover:
		do.Then = api.StateHibernated
		do.Death = t.death
		do.GiveUp = t.givesUp()
	case Sleep:
		do.Then = api.StateHibernated
	case Destroy:
		do.Then = api.StateReleased
	default:
	}
	t.emit(do)
	if r.Verb == Release {
		t.limitWait(Release)
	}
	if t.draining() {
		t.limitWait(Drain)
	}
}

// givesUp reports whether a recovery should interrupt all commands, because the saved machine would
// probably fail again: it has already failed once since it was saved, or it crashed as it woke.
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
