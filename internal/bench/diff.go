package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// tree describes a folder with many files, and what is measured of a diff in which one of them
// changed.
type tree struct {
	files int
	// first is the time of a diff, and again is the time of the same diff repeated.
	first, again Quantity
}

func treeOf(name, title string, files int) tree {
	return tree{
		files: files,
		first: measured(name, "diff of one file beside "+title, Millis),
		again: measured(name+"_again", "  once more, which starts no machine", Millis),
	}
}

// diffs times diffs in a small tree and in a large tree. The change is the hardest kind to find: a
// file that changes in place, which alters no folder.
func (r *run) diffs(ctx context.Context) error {
	return r.withBranch(ctx, api.Shape{}, func(small string) error {
		return r.withBranch(ctx, api.Shape{}, func(large string) error {
			if err := r.writeTree(ctx, small, smallTree); err != nil {
				return err
			}
			if err := r.writeTree(ctx, large, largeTree); err != nil {
				return err
			}
			return r.repeat("comparing commits", r.Rounds, func(round int) error {
				if err := r.diff(ctx, small, smallTree, round); err != nil {
					return err
				}
				return r.diff(ctx, large, largeTree, round)
			})
		})
	})
}

// writeTree makes the files /tree/f000000, /tree/f000001 and so on, with one line in each.
func (r *run) writeTree(ctx context.Context, branch string, t tree) error {
	r.Progress(api.Task{Step: fmt.Sprintf("writing %d files", t.files)})
	line := fmt.Sprintf("mkdir /tree && cd /tree && seq -w 1000001 %d | split -l 1 -a 6 -d - f && sync", 1000000+t.files)
	_, err := r.shell(ctx, branch, line)
	return err
}

// diff changes one file, and times the diff of that change twice. The rounds' files are spread
// evenly over the tree.
func (r *run) diff(ctx context.Context, branch string, t tree, round int) error {
	path := fmt.Sprintf("/tree/f%06d", (round+1)*(t.files-1)/r.Rounds)
	// The daemon caches what it has read of a commit, so both commits of the diff must be new.
	for _, line := range []string{"true", "echo changed >>" + path} {
		if _, err := r.shell(ctx, branch, line); err != nil {
			return err
		}
	}
	for _, q := range []Quantity{t.first, t.again} {
		start := time.Now()
		d, err := r.client.Diff(ctx, branch, api.DiffOptions{})
		if err != nil {
			return err
		}
		r.since(q, start)
		if len(d.Files) != 1 || d.Files[0].Path != path {
			return fmt.Errorf("a change of %s has a diff of %d other files", path, len(d.Files))
		}
	}
	return nil
}
