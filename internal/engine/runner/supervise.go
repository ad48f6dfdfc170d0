package runner

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

const (
	// meterPeriod bounds the usage that a crash loses.
	meterPeriod = time.Minute
	// checkPeriod is how often a machine looks at its activity, and at what it and its org store.
	checkPeriod = time.Second
)

// supervisor watches over one running VM. It records usage, commits a terminal that was closed, and puts
// the branch to sleep for being idle or for storing too much.
type supervisor struct {
	actor   *actor
	machine vmhost.VM
	log     *output.Log
}

// run works until the VM ends.
func (s supervisor) run() {
	a, m, log := s.actor, s.machine, s.log
	printedBefore := log.Written()
	work := m.Link().Activity("").Work
	meter := time.NewTicker(meterPeriod)
	defer meter.Stop()
	check := time.NewTicker(checkPeriod)
	defer check.Stop()
	for {
		var idle <-chan time.Time
		now := a.view()
		if now.row.Idle > 0 {
			idle = time.After(a.presence.untilIdle(m, now.row.Idle))
		}
		select {
		case <-m.Done():
			return
		case <-now.changed:
		case <-check.C:
			// Work counts as use even without a caller, as when a shell that was left prints.
			if latest := m.Link().Activity("").Work; latest != work {
				work = latest
				a.presence.touch()
			}
			s.commitHangUp()
			s.sleepIfTooLarge(log.Written() - printedBefore + a.saved.now().spilled + m.Spilled())
		case <-meter.C:
			// A failure is harmless, since the next write records this usage too.
			_ = a.exclusively(context.Background(), func(ctx context.Context) error {
				return a.record.Write(ctx, a.record.NewUpdate())
			})
		case <-idle:
			if a.presence.untilIdle(m, now.row.Idle) <= 0 {
				s.sleepIfIdle()
			}
		}
	}
}

// sleepIfTooLarge hibernates a branch whose VM has added more bytes than the disk or the quota has room for.
func (s supervisor) sleepIfTooLarge(added int64) {
	a := s.actor
	why := a.runner.cfg.Budget.CheckGrowth(added)
	if why == nil {
		return
	}
	a.forcedSleep.Store(fault.Explain(why))
	if err := a.ask(context.Background(), branch.Hibernate, &task{message: why.Error()}); err != nil {
		// The next check tries again.
		a.forcedSleep.Store(nil)
	}
}

func (s supervisor) sleepIfIdle() {
	if err := s.actor.ask(context.Background(), branch.Hibernate, &task{onlyIdle: true}); err != nil {
		// The next attempt comes after another idle period.
		s.actor.presence.touch()
	}
}

// commitHangUp commits a terminal that was closed while its command runs on. If anything was
// typed, that is a step, as it is when the user leaves the terminal with a key.
func (s supervisor) commitHangUp() {
	a, m := s.actor, s.machine
	at := a.presence.takeHangUp()
	if at.IsZero() || !slices.ContainsFunc(m.Link().Running(), a.presence.hasAbandoned) {
		return
	}
	a.presence.touch()
	err := a.exclusively(a.orgContext(), func(ctx context.Context) error {
		switch {
		case a.machine != m:
			return nil
		case a.committer.hasInputSinceLastStep():
			return a.committer.commitManually(ctx, catalog.CommitDetail{Message: "a terminal was closed"})
		case a.record.Row().Recovery == nil && a.saved.now().latestAt.After(at):
			// The head is newer than the hang-up.
			return nil
		}
		return a.committer.checkpoint(ctx)
	})
	if err != nil && m.Err() == nil {
		a.logger.Warn("cannot commit a terminal that was closed", "error", err)
	}
}
