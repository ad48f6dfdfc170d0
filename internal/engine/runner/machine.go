package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// This file ties a VM to its actor, from the VM's start to its end.

// attach makes m the branch's VM, and looks after it until it ends. atHead is the activity of the
// head, from which the VM has started.
func (a *actor) attach(m vmhost.VM, number branch.VM, atHead guestlink.Activity) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.machine = m
	a.vm = number
	a.saved.markCommitted(atHead, time.Now())
	a.runner.machines.Add(1)
	a.retain()
	log := a.log
	a.background(func() {
		defer a.done()
		var duties sync.WaitGroup
		defer duties.Wait()
		duties.Go(supervisor{actor: a, machine: m, log: log}.run)
		duties.Go(func() { takeRecoveryPoints(a, m, log) })
		<-m.Done()
		a.mu.Lock()
		defer a.mu.Unlock()
		a.noticeDeath()
	})
}

func (a *actor) hasLiveMachine() bool {
	m := a.view().machine
	return m != nil && m.Err() == nil
}

// headIsCurrent reports whether the head holds all that the branch has done.
func (a *actor) headIsCurrent() bool {
	now := a.view()
	if now.row.Recovery != nil {
		return false
	}
	m := now.machine
	return m == nil || m.Err() == nil && m.Link().Activity("").Same(a.saved.now().committed)
}

// noticeDeath tells the state machine if the VM has ended. The caller holds mu.
func (a *actor) noticeDeath() {
	if a.machine == nil {
		return
	}
	if cause := a.machine.Err(); cause != nil {
		a.step(branch.Died{VM: a.vm, Ending: endingOf(cause), Cause: cause})
	}
}

func endingOf(cause error) branch.Ending {
	switch {
	case errors.Is(cause, machine.ErrRebooted):
		return branch.Rebooted
	case errors.Is(cause, machine.ErrPoweredOff):
		return branch.PoweredOff
	case machine.Crashed(cause):
		return branch.Crashed
	case errors.Is(cause, machine.ErrKilled), errors.Is(cause, branch.ErrDrained), errors.Is(cause, branch.ErrReleased):
		return branch.Killed
	}
	return branch.Lost
}

// dropMachine kills the branch's VM, if it has one, and waits for its end. Only actions call it.
func (a *actor) dropMachine() {
	m := a.machine
	if m == nil {
		return
	}
	a.mu.Lock()
	a.machine = nil
	a.mu.Unlock()
	m.Kill()
	a.runner.machines.Add(-1)
}

// kill ends the action under way and the VM, without a commit. It is for callers outside an action.
func (a *actor) kill() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.state.Idle() {
		a.cancelAction(branch.Cancel{Cause: machine.ErrKilled, Kill: true})
	}
	a.killMachine()
}

// killMachine does not wait for the VM's end. The caller holds mu.
func (a *actor) killMachine() {
	if a.machine != nil {
		a.background(a.machine.Kill)
	}
}

// enforceRules gives the branch's VM the newest network rules.
func (a *actor) enforceRules() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.machine != nil {
		a.machine.Network().SetRules(a.runner.cfg.Rules.ForBranch(a.record.Row()))
	}
}

// drainMessage marks the commits that a drain makes.
const drainMessage = "the daemon stopped"

// drain hibernates the branch for a stop of the daemon or a drain of its host. It fails only if
// the branch is left with a VM.
func (a *actor) drain(ctx context.Context) error {
	err := a.ask(ctx, branch.Drain, &task{message: drainMessage})
	if !a.hasLiveMachine() {
		return nil
	}
	return err
}
