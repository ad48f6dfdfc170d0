package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file has what those who wait for a command mean to its branch, and it to them.

// audience is who follows a branch's terminals. It is safe for concurrent use.
type audience struct {
	mu        sync.Mutex
	followers map[string]int // by exec
	leftAt    time.Time      // when a terminal last lost its last follower; zero once that is dealt with
}

// join counts a follower of a terminal, until leave.
func (au *audience) join(exec string) (leave func()) {
	au.mu.Lock()
	defer au.mu.Unlock()
	if au.followers == nil {
		au.followers = map[string]int{}
	}
	au.followers[exec]++
	return func() {
		au.mu.Lock()
		defer au.mu.Unlock()
		au.followers[exec]--
		if au.followers[exec] == 0 {
			delete(au.followers, exec)
			au.leftAt = time.Now()
		}
	}
}

func isInteractive(c guestlink.Command) bool { return c.Terminal && c.Stdin }

// abandoned reports whether a command is a terminal that nobody looks at.
func (au *audience) abandoned(c guestlink.Command) bool {
	au.mu.Lock()
	defer au.mu.Unlock()
	return isInteractive(c) && au.followers[c.ID] == 0
}

// hangUpDelay lets a client that was only cut off return, or one that detached commit by itself.
const hangUpDelay = time.Second

// hasHangUp reports whether a terminal was closed, and that is not yet dealt with.
func (au *audience) hasHangUp() bool {
	au.mu.Lock()
	defer au.mu.Unlock()
	return !au.leftAt.IsZero()
}

// takeHangUp returns when a terminal was closed, once for each that was, and otherwise the zero time.
func (au *audience) takeHangUp() (at time.Time) {
	au.mu.Lock()
	defer au.mu.Unlock()
	if time.Since(au.leftAt) >= hangUpDelay {
		at, au.leftAt = au.leftAt, time.Time{}
	}
	return at
}

// commitHangUp commits a terminal that was closed while its command runs on. If anything was
// typed, that is a step, as it is when the user leaves the terminal with a key.
func (a *actor) commitHangUp(m VM) {
	at := a.audience.takeHangUp()
	if at.IsZero() || !slices.ContainsFunc(m.Link().Running(), a.audience.abandoned) {
		return
	}
	a.touch()
	err := a.ask(a.life, branch.Configure, &task{serve: func(ctx context.Context) error {
		switch {
		case a.machine != m:
			return nil
		case a.hasInputInNoStep():
			return a.snapshot(ctx, catalog.CommitDetail{Message: "a terminal was closed"})
		case a.row.Recovery == nil && a.savedAt.After(at):
			return nil
		}
		return a.checkpoint(ctx)
	}})
	if err != nil && m.Err() == nil {
		a.logger.Warn("cannot commit a terminal that was closed", "branch", a.id, "error", err)
	}
}

// waiter is one caller's wait for a running command.
type waiter struct {
	actor  *actor
	notice func(text string) // tells the caller why the command stands still; may be nil

	told     api.State // the last state that notice was called for
	failures int       // of the wakes that it asked for
}

// maxWakes bounds how often one waiter wakes a branch whose VMs fail.
const maxWakes = 3

// attend sees to it that the command can go on, or else returns why the wait is over. If the
// caller is to look again even without a change of the branch, again is not nil.
func (w *waiter) attend(ctx context.Context, now moment, e catalog.Exec) (again <-chan time.Time, err error) {
	a, state := w.actor, now.row.State
	switch {
	case state == api.StateSuspended:
		w.tell(state, "the branch is suspended, and the command goes on when it is resumed")
	case state != api.StateHibernated || !now.atRest:
		if state == api.StateRunning {
			w.told = state
		}
	case a.forcedSleep.Load() != nil:
		return nil, a.forcedSleep.Load()
	case now.row.PutToSleep || CallerOf(ctx).Key.Access == api.AccessReadOnly:
		if !a.awaitsInput(ctx, now.row, e) {
			return nil, api.Errorf(api.CodeBranchHibernated, "branch %s is hibernated, and exec %s sleeps with it", a.id, e.ID).
				WithHint("The command goes on at the next wake: run `ramet resume %s`, and then `ramet attach %s %s`.", a.id, a.id, e.ID)
		}
		w.tell(state, "the branch is hibernated, and the next key or other input wakes it")
	case a.Stopping() || a.Draining(): // the call ends with the daemon or moves with the branch, unless that fails
		return time.After(time.Second), nil
	default: // only a stop, a crash or a lost host keeps the command from running
		return time.After(0), w.wake(ctx)
	}
	return nil, nil
}

// awaitsInput reports whether the input of a hibernated branch's command is still open, so that
// its caller can wake the branch by writing.
func (o *Org) awaitsInput(ctx context.Context, row catalog.Branch, e catalog.Exec) bool {
	if !e.Stdin {
		return false
	}
	head, err := o.catalog.Head(ctx, row)
	if err != nil {
		return false
	}
	link, err := o.linkAt(head)
	c := link.Find(e.ID)
	return err == nil && c != nil && !c.InputClosed
}

func (w *waiter) tell(state api.State, text string) {
	if w.told != state && w.notice != nil {
		w.notice(text)
	}
	w.told = state
}

// wake leaves it to the recovery to say what becomes of the command if the new VM fails.
func (w *waiter) wake(ctx context.Context) error {
	err := w.actor.ask(ctx, branch.Resume, nil)
	if api.CodeOf(err) == api.CodeVMFailed && w.failures < maxWakes {
		w.failures++
		return nil
	}
	return err
}
