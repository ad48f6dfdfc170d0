package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// meterPeriod bounds the usage that a crash loses.
const meterPeriod = time.Minute

// storagePeriod is how often a machine looks at what it and its org store.
const storagePeriod = time.Second

var errInUse = errors.New("the branch is in use")

// touch notes that someone uses the branch.
func (a *actor) touch() { a.used.Store(int64(time.Since(a.started))) }

// untilIdle returns how much longer the branch must go unused before it sleeps.
func (a *actor) untilIdle(m VM, limit time.Duration) time.Duration {
	inUse := func(c guestlink.Command) bool { return !a.audience.abandoned(c) }
	if a.visitors.Load() > 0 || a.audience.hasHangUp() || slices.ContainsFunc(m.Link().Running(), inUse) {
		return limit
	}
	return limit - (time.Since(a.started) - time.Duration(a.used.Load()))
}

// tend records a machine's usage, commits a terminal that was closed, and has the machine sleep
// when it is idle or stores too much, until it ends.
func (a *actor) tend(m VM, log *output.Log) {
	printed, work := log.Written(), m.Link().Activity("").Work
	meter, storage := time.NewTicker(meterPeriod), time.NewTicker(storagePeriod)
	defer meter.Stop()
	defer storage.Stop()
	for {
		var idle <-chan time.Time
		now := a.now()
		if now.row.Idle > 0 {
			idle = time.After(a.untilIdle(m, now.row.Idle))
		}
		select {
		case <-m.Done():
			return
		case <-now.changed:
		case <-storage.C:
			if latest := m.Link().Activity("").Work; latest != work { // as when a shell that was left prints
				work = latest
				a.touch()
			}
			a.commitHangUp(m)
			if err := a.checkGrowth(log.Written() - printed + now.spilled + m.Spilled()); err != nil {
				a.forcedSleep.Store(Explain(err))
				if a.ask(context.Background(), branch.Hibernate, &task{message: err.Error()}) != nil {
					a.forcedSleep.Store(nil) // the next tick tries again
				}
			}
		case <-meter.C:
			// A failure is harmless, since the next write records this usage too.
			_ = a.ask(context.Background(), branch.Configure, &task{serve: func(ctx context.Context) error {
				return a.save(ctx, catalog.Update{Branch: a.row})
			}})
		case <-idle:
			if a.untilIdle(m, now.row.Idle) <= 0 && a.ask(context.Background(), branch.Hibernate, &task{onlyIdle: true}) != nil {
				a.touch() // so that a failure is tried again no sooner
			}
		}
	}
}

// scheduleExpiry follows a branch's row.
func (o *Org) scheduleExpiry(row catalog.Branch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if delete(o.expiries, row.ID); row.ExpiresAt.IsZero() || row.State == api.StateReleased {
		return
	}
	o.expiries[row.ID] = row.ExpiresAt
	select {
	case o.rescheduled <- struct{}{}:
	default:
	}
}

// expire releases branches when their time comes, until the org closes.
func (o *Org) expire() {
	for {
		wait := time.Minute // the wall clock may jump, and a release fail
		o.mu.Lock()
		expiries := maps.Clone(o.expiries)
		o.mu.Unlock()
		for id, at := range expiries {
			if left := time.Until(at); left > 0 {
				wait = min(wait, left)
			} else if err := o.releaseExpired(id); err != nil {
				o.logger.Error("cannot release an expired branch", "branch", id, "error", err)
			}
		}
		select {
		case <-o.life.Done():
			return
		case <-o.rescheduled:
		case <-time.After(wait):
		}
	}
}

func (o *Org) releaseExpired(id string) error {
	a, err := o.actorOf(o.life, id)
	if err != nil {
		return err
	}
	defer a.done()
	if at := a.now().row.ExpiresAt; at.IsZero() || time.Until(at) > 0 { // it was put off since
		return nil
	}
	return a.ask(o.life, branch.Release, nil)
}
