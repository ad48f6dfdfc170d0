package bench

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
)

const (
	// largeMemory is that of the guest that the default one is compared with.
	largeMemory = 16 << 30
	// laterCommits is how many a fork makes after its first.
	laterCommits = 4
)

// starts measures each way to get a running machine. They take turns, so that
// a change in the host's load falls on all alike, and only one VM lives at a time.
// Each fork is of a commit that was not forked before, as far as there are enough.
func (r *run) starts(ctx context.Context) error {
	large, err := r.largeLine(ctx)
	if err != nil {
		return err
	}
	round := 0
	return r.repeat("forking, spawning and waking", r.Rounds, func() error {
		defer func() { round++ }()
		err := r.fork(ctx, r.line[round%len(r.line)], forkShallow, shallow)
		if err == nil {
			err = r.fork(ctx, r.line[len(r.line)-1-round%len(r.line)], forkDeep, deep)
		}
		if err == nil {
			err = r.stock.restore(ctx)
		}
		if err == nil && large != nil {
			err = r.fork(ctx, large[round], forkLarge, withLarge)
		}
		if err != nil {
			return err
		}
		return r.spawnAndWake(ctx)
	})
}

// largeLine returns commits of a large guest, or none if the host is too small for it.
func (r *run) largeLine(ctx context.Context) (line []api.Commit, err error) {
	branch, err := r.client.Spawn(ctx, api.SpawnRequest{Shape: api.Shape{MemoryBytes: largeMemory}})
	if api.CodeOf(err) == api.CodeInsufficientMemory {
		return nil, nil
	}
	if err == nil {
		err = r.repeat("committing a large guest", r.Rounds, func() error {
			made, err := r.commit(ctx, branch.ID, "true", cost{})
			line = append(line, made)
			return err
		})
	}
	if err == nil {
		_, err = r.client.Hibernate(ctx, branch.ID)
	}
	return line, err
}

func (r *run) fork(ctx context.Context, from api.Commit, running Quantity, later cost) error {
	start := r.settle(ctx)
	fork, err := r.client.Fork(ctx, from, api.ForkOptions{})
	if err != nil {
		return err
	}
	r.since(running, start)
	if _, err = r.shell(ctx, fork.ID, "true"); running != forkLarge {
		r.since(forkFirst, start)
	}
	r.settle(ctx)
	for i := 0; i < laterCommits && err == nil; i++ {
		_, err = r.commit(ctx, fork.ID, "true", later)
	}
	if err == nil {
		_, err = r.client.Release(ctx, fork.ID)
	}
	return err
}

func (r *run) spawnAndWake(ctx context.Context) error {
	start := r.settle(ctx)
	return r.with(ctx, api.Shape{}, func(branch string) error {
		_, err := r.shell(ctx, branch, "true")
		if r.since(spawnFirst, start); err == nil {
			_, err = r.client.Hibernate(ctx, branch)
		}
		if start = r.settle(ctx); err == nil {
			_, err = r.shell(ctx, branch, "true")
		}
		r.since(wakeFirst, start)
		r.settle(ctx)
		for i := 0; i < laterCommits && err == nil; i++ {
			err = r.resume(ctx, branch)
		}
		return err
	})
}

func (r *run) resume(ctx context.Context, branch string) error {
	_, err := r.client.Suspend(ctx, branch)
	for _, call := range []struct {
		Quantity
		do func() (api.Branch, error)
	}{
		{roundTrip, func() (api.Branch, error) { return r.client.GetBranch(ctx, branch) }},
		{resume, func() (api.Branch, error) { return r.client.Resume(ctx, branch) }},
	} {
		if start := time.Now(); err == nil {
			_, err = call.do()
			r.since(call.Quantity, start)
		}
	}
	return err
}
