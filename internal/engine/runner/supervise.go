package runner

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// This file watches over a running VM: it records usage, and puts the branch to sleep when it is idle
// or stores too much.

const (
	// meterPeriod bounds the usage that a crash loses.
	meterPeriod = time.Minute
	// checkPeriod is how often a machine looks at its activity, and at what it and its org store.
	checkPeriod = time.Second
)

// touch notes that someone uses the branch.
func (a *actor) touch() { a.lastUsed.Store(int64(time.Since(a.runner.epoch))) }

// untilIdle returns how much longer the branch must go unused before it has been idle for limit.
func (a *actor) untilIdle(m vmhost.VM, limit time.Duration) time.Duration {
	isWanted := func(c guestlink.Command) bool { return !a.audience.hasAbandoned(c) }
	if a.visitors.Load() > 0 || a.audience.hasHangUp() || slices.ContainsFunc(m.Link().Running(), isWanted) {
		return limit
	}
	unused := time.Since(a.runner.epoch) - time.Duration(a.lastUsed.Load())
	return limit - unused
}

// supervise runs until the VM ends.
func (a *actor) supervise(m vmhost.VM, log *output.Log) {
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
			idle = time.After(a.untilIdle(m, now.row.Idle))
		}
		select {
		case <-m.Done():
			return
		case <-now.changed:
		case <-check.C:
			// Work counts as use even without a caller, as when a shell that was left prints.
			if latest := m.Link().Activity("").Work; latest != work {
				work = latest
				a.touch()
			}
			a.commitHangUp(m)
			a.sleepIfTooLarge(log.Written() - printedBefore + now.spilled + m.Spilled())
		case <-meter.C:
			// A failure is harmless, since the next write records this usage too.
			_ = a.exclusively(context.Background(), func(ctx context.Context) error { return a.write(ctx, catalog.Update{Branch: a.row}) })
		case <-idle:
			if a.untilIdle(m, now.row.Idle) <= 0 {
				a.sleepIfIdle()
			}
		}
	}
}

// sleepIfTooLarge hibernates a branch whose VM has added more bytes than the disk or the quota has room for.
func (a *actor) sleepIfTooLarge(added int64) {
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

func (a *actor) sleepIfIdle() {
	if err := a.ask(context.Background(), branch.Hibernate, &task{onlyIdle: true}); err != nil {
		// The next attempt comes after another idle period.
		a.touch()
	}
}
