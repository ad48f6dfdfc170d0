package engine

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// A recovery point is a copy of a VM that has uncommitted work. It is named in the branch's row, in
// place of the one before, and is dropped by the next commit. Only if the VM is lost does it become
// a commit. So a crash loses at most pointAge, one pointCheck, and the time that storing a point takes.

// docs/guarantees.md states the bound that follows from these.
const (
	pointAge   = 14 * time.Second
	pointCheck = 2 * time.Second
	pointRetry = 5 * time.Second
)

// keepRecoverable takes recovery points of a VM until it ends.
func (a *actor) keepRecoverable(m VM, log *output.Log) {
	if a.now().row.TrialOf != "" { // no throwaway fork outlives a crash
		return
	}
	p := pointTaker{actor: a, machine: m, log: log, safeAt: time.Now(), cpu: guestproto.UnknownCPU}
	ticks := time.NewTicker(pointCheck)
	defer ticks.Stop()
	for {
		select {
		case <-m.Done():
			return
		case <-ticks.C:
			p.takeIfDue()
		}
	}
}

// pointTaker is the state of one call of keepRecoverable.
type pointTaker struct {
	actor   *actor
	machine VM
	log     *output.Log

	safeAt time.Time // the last time at which a crash would have lost nothing
	// These are as of the last point.
	work   uint64
	cpu    int64
	stored int64
}

func (p *pointTaker) takeIfDue() {
	began, now, link := time.Now(), p.actor.now(), p.machine.Link()
	activity := link.Activity("")
	if activity.Same(now.saved) {
		p.safeAt = began
	}
	if began.Sub(p.safeAt) < pointAge || began.Sub(now.savedAt) < pointAge {
		return
	}
	cpu := p.measureCPU()
	onlyWaited := cpu != guestproto.UnknownCPU && cpu == p.cpu && activity.Work == p.work
	if onlyWaited && !activity.Transferring && !slices.ContainsFunc(link.Running(), isJob) {
		p.safeAt = began
		return
	}
	if err := p.take(); err != nil {
		if p.machine.Err() == nil {
			p.actor.logger.Warn("cannot take a recovery point", "branch", p.actor.id, "error", err)
		}
		p.safeAt = began.Add(pointRetry - pointAge)
		return
	}
	p.safeAt, p.work, p.cpu = began, activity.Work, cpu
}

// isJob reports whether a command comes nearer to its end by waiting, as a shell at its prompt does not.
func isJob(c guestlink.Command) bool { return !isInteractive(c) }

func (p *pointTaker) measureCPU() int64 {
	ctx, cancel := context.WithTimeout(context.Background(), pointCheck)
	defer cancel()
	cpu, err := p.machine.Link().Probe(ctx)
	if err != nil {
		return guestproto.UnknownCPU
	}
	return cpu
}

// take holds the branch up only for the copy and for the write, and not for the waits between them.
func (p *pointTaker) take() error {
	a, ctx := p.actor, p.actor.life
	var held holds
	defer held.release()
	var point catalog.RecoveryPoint
	var head string
	var activity guestlink.Activity
	began := time.Now()
	err := a.ask(context.WithoutCancel(ctx), branch.Configure, &task{serve: func(ctx context.Context) error {
		if a.machine != p.machine {
			return errNotSaved
		}
		if a.row.Recovery == nil {
			p.stored = 0
		}
		head, activity = a.row.Head, a.machine.Link().Activity("")
		c, err := a.copyMachine(ctx, &held)
		point = catalog.RecoveryPoint{Machine: c.Machine, OutputSeq: c.OutputSeq, StoredBytes: c.StoredBytes}
		return err
	}})
	if err != nil {
		return err
	}
	a.noteSuperseded(point.StoredBytes - p.stored)
	p.stored = point.StoredBytes
	if err := p.log.Sync(); err != nil {
		return err
	}
	if err := a.flush(ctx); err != nil { // another host may be the one to recover the branch
		return err
	}
	if err := a.awaitAnswer(ctx, p.machine); err != nil {
		return err
	}
	return a.ask(context.WithoutCancel(ctx), branch.Configure, &task{serve: func(ctx context.Context) error {
		if a.machine != p.machine || a.row.Head != head { // a later commit holds more
			return nil
		}
		u := catalog.Update{Branch: a.row}
		u.Branch.Recovery = &point
		if err := a.save(ctx, u); err != nil {
			return err
		}
		a.report.Saved = true
		a.metrics.recoveryPoints.Inc()
		a.lock.Lock()
		defer a.lock.Unlock()
		a.saved, a.savedAt = activity, began
		return nil
	}})
}

// commitRecoveryPoint makes the recovery point the head, if there is one.
func (a *actor) commitRecoveryPoint(ctx context.Context) error {
	if a.row.Recovery == nil {
		return nil
	}
	u := catalog.Update{Branch: a.row}
	a.appendCommit(&u, a.recoveredCommit())
	return a.save(ctx, u)
}

// copyMachine stores the VM for no commit, and adds the copy's volumes to held. It is for actions.
func (a *actor) copyMachine(ctx context.Context, held *holds) (made machine.Commit, err error) {
	if err := a.machine.Ready(ctx); err != nil {
		return made, err
	}
	spilled := a.machine.Spilled()
	err = a.machine.Copy(func(c machine.Commit) {
		made = c
		held.add(a.store, c.Machine.Volumes()...)
		a.lock.Lock()
		defer a.lock.Unlock()
		a.spilled += spilled // the VM's own count starts anew
	})
	return made, err
}
