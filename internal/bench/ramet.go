package bench

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// diskUse returns the bytes that the files under dir take on their disk.
func diskUse(dir string) (bytes int64, err error) {
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	})
	return bytes, err
}

// runTrue returns once `true` has run and its commit is durable.
func (r *run) runTrue(ctx context.Context, branch string) error {
	result, err := r.client.Run(ctx, branch, api.ExecRequest{Command: "true"})
	if err == nil && *result.ExitCode != 0 {
		err = fmt.Errorf("`true` exited with %d: %s", *result.ExitCode, result.Stderr)
	}
	return err
}

// commits makes a line of commits, and leaves its branch hibernated.
func (r *run) commits(ctx context.Context) error {
	before, err := diskUse(r.home())
	if err != nil {
		return err
	}
	if err := r.repeat("committing after `true`", r.Depth, func() error {
		defer r.since(execDurable, time.Now())
		return r.runTrue(ctx, r.branch.ID)
	}); err != nil {
		return err
	}
	after, err := diskUse(r.home())
	if err != nil {
		return err
	}
	r.add(commitGrowth, float64(after-before)/float64(r.Depth))
	if r.line, err = r.client.GetCommits(ctx, r.branch.ID, api.KindExec); err != nil {
		return err
	}
	for _, c := range r.line {
		r.add(commitPause, c.PauseMS)
		r.add(commitStored, float64(c.StoredBytes))
	}
	_, err = r.client.Hibernate(ctx, r.branch.ID)
	return err
}

// starts measures each way to get a running machine. They take turns, so that
// a change in the host's load falls on all alike, and only one VM lives at a time.
func (r *run) starts(ctx context.Context) error {
	return r.repeat("forking, spawning and waking", r.Rounds, func() error {
		for _, measure := range []func(context.Context) error{
			func(ctx context.Context) error { return r.fork(ctx, forkShallow, r.line[0]) },
			func(ctx context.Context) error { return r.fork(ctx, forkDeep, r.line[len(r.line)-1]) },
			r.spawnAndWake,
		} {
			if err := measure(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *run) fork(ctx context.Context, q Quantity, from api.Commit) error {
	start := time.Now()
	fork, err := r.client.Fork(ctx, from, api.ForkOptions{})
	if err != nil {
		return err
	}
	r.since(q, start)
	if err := r.runTrue(ctx, fork.ID); err != nil {
		return err
	}
	r.since(forkFirst, start)
	_, err = r.client.Release(ctx, fork.ID)
	return err
}

func (r *run) spawnAndWake(ctx context.Context) error {
	start := time.Now()
	branch, err := r.client.Spawn(ctx, api.SpawnRequest{})
	if err != nil {
		return err
	}
	if err := r.runTrue(ctx, branch.ID); err != nil {
		return err
	}
	r.since(spawnFirst, start)
	if _, err := r.client.Hibernate(ctx, branch.ID); err != nil {
		return err
	}
	start = time.Now()
	if err := r.runTrue(ctx, branch.ID); err != nil {
		return err
	}
	r.since(wakeFirst, start)
	_, err = r.client.Release(ctx, branch.ID)
	return err
}
