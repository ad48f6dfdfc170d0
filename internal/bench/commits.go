package bench

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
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

// commit runs a shell line, and records its commit's pause and time to become durable as samples of
// kind.
func (r *run) commit(ctx context.Context, branch, line string, kind commitCost) (api.Commit, error) {
	result, err := r.shell(ctx, branch, line)
	if err != nil {
		return api.Commit{}, err
	}
	r.since(kind.durable, result.EndedAt)
	made, err := r.client.Resolve(ctx, result.CommitID)
	r.add(kind.pause, made.Commit.PauseMS)
	return made.Commit, err
}

// commits makes Depth commits in a row on the run's branch.
func (r *run) commits(ctx context.Context) error {
	before, err := diskUse(r.home())
	if err != nil {
		return err
	}
	err = r.repeat("committing after `true`", r.Depth, func(int) error {
		start := time.Now()
		made, err := r.commit(ctx, r.branch.ID, "true", afterTrue)
		if err != nil {
			return err
		}
		r.since(execDurable, start)
		r.add(commitStored, float64(made.StoredBytes))
		r.history = append(r.history, made)
		return nil
	})
	if err != nil {
		return err
	}
	after, err := diskUse(r.home())
	r.add(commitGrowth, float64(after-before)/float64(r.Depth))
	return err
}

// fillLine returns a shell line that writes mib MiB to a file in the guest's memory. Its pages do
// not compress, and differ from each other and from those of any other run of the line.
func fillLine(file string, mib int) string {
	return fmt.Sprintf(`mkdir -p /ram; mountpoint -q /ram || mount -t tmpfs -o size=90%% ram /ram
perl -e '$r = pack("C*", map { rand 256 } 1..4088); print pack("Q", $_), $r for 1..%d' >/ram/%s`, mib*256, file)
}

// load measures commits after much memory was dirtied, and then commits with much memory in use.
func (r *run) load(ctx context.Context) error {
	return r.withBranch(ctx, api.Shape{}, func(branch string) error {
		err := r.repeat("dirtying memory", r.slowRounds(), func(int) error {
			for i, mib := range dirtyMiB {
				if _, err := r.commit(ctx, branch, fillLine(strconv.Itoa(i), mib), afterDirty[i]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		if _, err := r.shell(ctx, branch, "rm /ram/*; "+fillLine("used", inUseMiB)); err != nil {
			return err
		}
		return r.repeat("committing with much in use", 3*r.Rounds, func(int) error {
			_, err := r.commit(ctx, branch, "true", withMuchInUse)
			return err
		})
	})
}
