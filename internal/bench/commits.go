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

// commit runs a line, and notes how long its commit paused the machine and took.
func (r *run) commit(ctx context.Context, branch, line string, as cost) (api.Commit, error) {
	result, err := r.shell(ctx, branch, line)
	if err != nil {
		return api.Commit{}, err
	}
	r.since(as.durable, result.EndedAt)
	made, err := r.client.Resolve(ctx, result.CommitID)
	r.add(as.pause, made.Commit.PauseMS)
	return made.Commit, err
}

// commits makes a line of commits.
func (r *run) commits(ctx context.Context) error {
	before, err := diskUse(r.home())
	if err != nil {
		return err
	}
	if err := r.repeat("committing after `true`", r.Depth, func() error {
		start := time.Now()
		made, err := r.commit(ctx, r.branch.ID, "true", afterTrue)
		r.since(execDurable, start)
		r.add(commitStored, float64(made.StoredBytes))
		r.line = append(r.line, made)
		return err
	}); err != nil {
		return err
	}
	after, err := diskUse(r.home())
	r.add(commitGrowth, float64(after-before)/float64(r.Depth))
	return err
}

// fill returns a line that writes pages to the guest's memory. They all differ, from
// each other and from those of any other call, and do not compress.
func fill(file string, mib int) string {
	return fmt.Sprintf(`mkdir -p /ram; mountpoint -q /ram || mount -t tmpfs -o size=90%% ram /ram
perl -e '$r = pack("C*", map { rand 256 } 1..4088); print pack("Q", $_), $r for 1..%d' >/ram/%s`, mib*256, file)
}

// load measures commits after much was dirtied, and with much in use.
func (r *run) load(ctx context.Context) error {
	return r.with(ctx, api.Shape{}, func(branch string) error {
		err := r.repeat("dirtying memory", (r.Rounds+3)/4, func() (err error) {
			for i := 0; i < len(dirtyMiB) && err == nil; i++ {
				_, err = r.commit(ctx, branch, fill(strconv.Itoa(i), dirtyMiB[i]), afterDirty[i])
			}
			return err
		})
		if err == nil {
			_, err = r.shell(ctx, branch, "rm /ram/*; "+fill("used", inUseMiB))
		}
		if err != nil {
			return err
		}
		return r.repeat("committing with much in use", 3*r.Rounds, func() error {
			_, err := r.commit(ctx, branch, "true", withMuchInUse)
			return err
		})
	})
}
