package bench

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
)

const (
	// sharedMiB is the size of the file in memory that all the forks of a crowd share.
	sharedMiB = 1024
	// idleTime is how long the CPU use of idle branches is watched.
	idleTime = 10 * time.Second
)

// branchCall does something to one branch.
type branchCall func(ctx context.Context, branch string) error

// crowd measures many forks of one commit: their memory, the CPU that they use when idle, and the
// CPU of their wakes.
func (r *run) crowd(ctx context.Context) error {
	forks, residentBefore, err := r.forkCrowd(ctx)
	if err != nil {
		return err
	}
	cores := runtime.NumCPU()
	readShared := r.shellCall("dd if=/ram/shared of=/dev/null bs=64K")
	if err := r.forEach(ctx, "reading shared memory", forks, cores, readShared); err != nil {
		return err
	}
	r.add(forkMemory, (r.resident()-residentBefore-sharedMiB<<20)/float64(r.Crowd))

	if err := r.forEach(ctx, "hibernating", forks, cores, r.hibernate); err != nil {
		return err
	}
	r.settle(ctx)
	r.add(idleHibernated, r.cpuShare(ctx, idleTime)/float64(r.Crowd))

	if err := r.wakeOneByOne(ctx, forks[:min(r.Rounds, r.Crowd)]); err != nil {
		return err
	}
	if err := r.forEach(ctx, "hibernating", forks, cores, r.hibernate); err != nil {
		return err
	}
	if err := r.wakeAtOnce(ctx, forks, wakeTogether); err != nil {
		return err
	}
	return r.forEach(ctx, "releasing", forks, cores, r.release)
}

// forkCrowd makes Crowd forks of a guest that holds the shared file. It also returns how much
// memory the daemon and its children had just before the forks.
func (r *run) forkCrowd(ctx context.Context) (forks []api.Branch, residentBefore float64, err error) {
	err = r.withBranch(ctx, api.Shape{}, func(branch string) (err error) {
		if _, err := r.shell(ctx, branch, fillLine("shared", sharedMiB)); err != nil {
			return err
		}
		if err := r.hibernate(ctx, branch); err != nil {
			return err
		}
		residentBefore = r.resident()
		forks, err = r.client.ForkMany(ctx, branch, r.Crowd, api.ForkOptions{})
		return err
	})
	return forks, residentBefore, err
}

// wakeOneByOne measures the wake of each fork by itself, and the idle CPU use of the first.
func (r *run) wakeOneByOne(ctx context.Context, forks []api.Branch) error {
	for i, fork := range forks {
		if err := r.wakeAtOnce(ctx, []api.Branch{fork}, wakeAlone); err != nil {
			return err
		}
		if i == 0 {
			r.add(idleRunning, r.cpuShare(ctx, idleTime))
		}
		// A suspended fork keeps its memory, so the next wake takes fresh pages from the host, as
		// it would in a crowd.
		if _, err := r.client.Suspend(ctx, fork.ID); err != nil {
			return err
		}
	}
	return nil
}

// wakeAtOnce wakes all the forks together, and records the mean CPU time of a wake as a sample of
// q.
func (r *run) wakeAtOnce(ctx context.Context, forks []api.Branch, q Quantity) error {
	r.settle(ctx)
	before := r.cpuTime()
	if err := r.forEach(ctx, "waking", forks, len(forks), r.shellCall("true")); err != nil {
		return err
	}
	r.settle(ctx)
	r.add(q, milliseconds(r.cpuTime()-before)/float64(len(forks)))
	return nil
}

// shellCall returns a call that runs a shell line.
func (r *run) shellCall(line string) branchCall {
	return func(ctx context.Context, branch string) error {
		_, err := r.shell(ctx, branch, line)
		return err
	}
}

// forEach makes a call for every fork, up to atOnce at a time, and returns the first error.
func (r *run) forEach(ctx context.Context, step string, forks []api.Branch, atOnce int, call branchCall) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, fork := range forks {
		r.Progress(api.Task{Step: step, Done: i, Total: len(forks)})
		group.Go(func() error { return call(ctx, fork.ID) })
	}
	return group.Wait()
}
