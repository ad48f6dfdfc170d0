package runner

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// A recovery point is a copy of a VM that has uncommitted work. It is named in the branch's row, in
// place of the one before, and is dropped by the next commit. Only if the VM is lost does it become
// a commit. So a crash loses at most pointAge, one pointCheck, and the time that storing a point takes.

const (
	// pointAge is how old unsaved work may get before a point is taken.
	pointAge = 14 * time.Second
	// pointCheck is how often that is checked.
	pointCheck = 2 * time.Second
	// pointRetry is how long after a failure the next attempt comes.
	pointRetry = 5 * time.Second
)

// takeRecoveryPoints takes recovery points of a VM until it ends.
func takeRecoveryPoints(a *actor, m vmhost.VM, log *output.Log) {
	if a.record.Row().TrialOf != "" {
		// No throwaway fork outlives a crash.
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

// pointTaker is the state of one call of takeRecoveryPoints.
type pointTaker struct {
	actor   *actor
	machine vmhost.VM
	log     *output.Log

	safeAt time.Time // The last time at which a crash would have lost nothing.
	// These are the guest's count of work, its CPU time and the bytes stored, as of the last point.
	work        uint64
	cpu         int64
	storedBytes int64
}

func (p *pointTaker) takeIfDue() {
	began := time.Now()
	saved := p.actor.saved.now()
	link := p.machine.Link()
	activity := link.Activity("")
	if activity.Same(saved.latest) {
		p.safeAt = began
	}
	if began.Sub(p.safeAt) < pointAge || began.Sub(saved.latestAt) < pointAge {
		return
	}
	cpu := p.measureCPU()
	onlyWaited := cpu != guestproto.UnknownCPU && cpu == p.cpu && activity.Work == p.work
	if onlyWaited && !activity.Transferring && !slices.ContainsFunc(link.Running(), advancesByWaiting) {
		p.safeAt = began
		return
	}
	if err := p.take(); err != nil {
		if p.machine.Err() == nil {
			p.actor.logger.Warn("cannot take a recovery point", "error", err)
		}
		p.safeAt = began.Add(pointRetry - pointAge)
		return
	}
	p.safeAt = began
	p.work = activity.Work
	p.cpu = cpu
}

// advancesByWaiting reports whether a command comes nearer to its end by waiting, as `sleep` does and
// a shell at its prompt does not.
func advancesByWaiting(c guestlink.Command) bool { return !isInteractive(c) }

func (p *pointTaker) measureCPU() int64 {
	ctx, cancel := context.WithTimeout(context.Background(), pointCheck)
	defer cancel()
	cpu, err := p.machine.Link().Probe(ctx)
	if err != nil {
		return guestproto.UnknownCPU
	}
	return cpu
}

// pendingPoint is a recovery point that is stored, and that the row does not name yet.
type pendingPoint struct {
	point    catalog.RecoveryPoint
	head     string // The branch's head when the copy was made.
	activity guestlink.Activity
	began    time.Time
	held     repo.Holds
}

// take holds the branch up only for the copy and for the write, and not for the waits between them.
func (p *pointTaker) take() error {
	a := p.actor
	ctx := a.orgContext()
	pending := &pendingPoint{began: time.Now()}
	defer pending.held.Release()
	if err := a.exclusively(context.WithoutCancel(ctx), func(ctx context.Context) error { return p.copy(ctx, pending) }); err != nil {
		return err
	}
	a.runner.cfg.Collector.NoteShortLived(pending.point.StoredBytes - p.storedBytes)
	p.storedBytes = pending.point.StoredBytes
	if err := p.log.Sync(); err != nil {
		return err
	}
	// Another host may be the one to recover the branch.
	if err := a.repo.Flush(ctx); err != nil {
		return err
	}
	if err := a.awaitAnswer(ctx, p.machine); err != nil {
		return err
	}
	return a.exclusively(context.WithoutCancel(ctx), func(ctx context.Context) error { return p.record(ctx, pending) })
}

// copy stores the VM. It runs as an action.
func (p *pointTaker) copy(ctx context.Context, pending *pendingPoint) error {
	a := p.actor
	if a.machine != p.machine {
		return errNotSaved
	}
	if a.record.Row().Recovery == nil {
		p.storedBytes = 0
	}
	pending.head = a.record.Row().Head
	pending.activity = a.machine.Link().Activity("")
	made, err := a.committer.copyMachine(ctx, &pending.held)
	pending.point = catalog.RecoveryPoint{Machine: made.Machine, OutputSeq: made.OutputSeq, StoredBytes: made.StoredBytes}
	return err
}

// record names the point in the branch's row. It runs as an action.
func (p *pointTaker) record(ctx context.Context, pending *pendingPoint) error {
	a := p.actor
	if a.machine != p.machine || a.record.Row().Head != pending.head {
		// A later commit holds more than this point.
		return nil
	}
	u := a.record.NewUpdate()
	u.Branch.Recovery = new(pending.point)
	if err := a.record.Write(ctx, u); err != nil {
		return err
	}
	a.report.Saved = true
	a.runner.cfg.Metrics.CountRecoveryPoint()
	a.saved.markRecoveryPoint(pending.activity, pending.began)
	return nil
}
