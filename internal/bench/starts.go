package bench

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
)

const (
	// largeMemory is the memory of the guest that the default shape is compared with.
	largeMemory = 16 << 30
	// repeatsPerStart is how many commits are measured in each fork, and how many resumes after
	// each wake.
	repeatsPerStart = 4
)

// starts measures each way to get a running machine. The ways take turns, so that a change in the
// host's load affects all alike, and only one VM lives at a time. Each fork is of a commit that was
// not forked before, as long as there are enough commits.
func (r *run) starts(ctx context.Context) error {
	large, err := r.largeHistory(ctx)
	if err != nil {
		return err
	}
	return r.repeat("forking, spawning and waking", r.Rounds, func(round int) error {
		offset := round % len(r.history)
		if err := r.fork(ctx, r.history[offset], forkShallow, shallow); err != nil {
			return err
		}
		if err := r.fork(ctx, r.history[len(r.history)-1-offset], forkDeep, deep); err != nil {
			return err
		}
		if err := r.stock.restore(ctx); err != nil {
			return err
		}
		if large != nil {
			if err := r.fork(ctx, large[round], forkLarge, withLarge); err != nil {
				return err
			}
		}
		return r.spawnAndWake(ctx)
	})
}

// largeHistory returns a commit of a large guest for each round, or nil if the host is too small
// for that guest.
func (r *run) largeHistory(ctx context.Context) (history []api.Commit, err error) {
	branch, err := r.client.Spawn(ctx, api.SpawnRequest{Shape: api.Shape{MemoryBytes: largeMemory}})
	if api.CodeOf(err) == api.CodeInsufficientMemory {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	err = r.repeat("committing a large guest", r.Rounds, func(int) error {
		// The report leaves out the samples of the zero commitCost.
		made, err := r.commit(ctx, branch.ID, "true", commitCost{})
		history = append(history, made)
		return err
	})
	if err != nil {
		return nil, err
	}
	return history, r.hibernate(ctx, branch.ID)
}

// fork forks a commit, and records the time until its vCPUs run as a sample of running. It then
// measures the fork's first command, and records some later commits as samples of later.
func (r *run) fork(ctx context.Context, from api.Commit, running Quantity, later commitCost) error {
	r.settle(ctx)
	start := time.Now()
	fork, err := r.client.Fork(ctx, from, api.ForkOptions{})
	if err != nil {
		return err
	}
	r.since(running, start)
	if _, err := r.shell(ctx, fork.ID, "true"); err != nil {
		return err
	}
	if running != forkLarge {
		r.since(forkFirst, start)
	}
	r.settle(ctx)
	for range repeatsPerStart {
		if _, err := r.commit(ctx, fork.ID, "true", later); err != nil {
			return err
		}
	}
	return r.release(ctx, fork.ID)
}

// spawnAndWake measures a spawn, a wake of the new branch, and some resumes.
func (r *run) spawnAndWake(ctx context.Context) error {
	r.settle(ctx)
	spawnStart := time.Now()
	return r.withBranch(ctx, api.Shape{}, func(branch string) error {
		if _, err := r.shell(ctx, branch, "true"); err != nil {
			return err
		}
		r.since(spawnFirst, spawnStart)
		if err := r.hibernate(ctx, branch); err != nil {
			return err
		}
		r.settle(ctx)
		wakeStart := time.Now()
		if _, err := r.shell(ctx, branch, "true"); err != nil {
			return err
		}
		r.since(wakeFirst, wakeStart)
		r.settle(ctx)
		for range repeatsPerStart {
			if err := r.resume(ctx, branch); err != nil {
				return err
			}
		}
		return nil
	})
}

// resume suspends a branch and times its resume. For comparison it also times a request that does
// no work.
func (r *run) resume(ctx context.Context, branch string) error {
	if _, err := r.client.Suspend(ctx, branch); err != nil {
		return err
	}
	start := time.Now()
	if _, err := r.client.GetBranch(ctx, branch); err != nil {
		return err
	}
	r.since(roundTrip, start)
	start = time.Now()
	if _, err := r.client.Resume(ctx, branch); err != nil {
		return err
	}
	r.since(resume, start)
	return nil
}
