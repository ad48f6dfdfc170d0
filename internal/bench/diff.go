package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// tree is a folder of files, and the costs of a diff beside them.
type tree struct {
	files        int
	first, again Quantity
}

func treeOf(name, title string, files int) tree {
	return tree{files, measured(name, "diff of one file beside "+title, Millis), measured(name+"_again", "  once more, which starts no machine", Millis)}
}

// diffs times the hardest change to find: one in place, which alters no folder.
func (r *run) diffs(ctx context.Context) error {
	return r.with(ctx, api.Shape{}, func(small string) error {
		return r.with(ctx, api.Shape{}, func(large string) error {
			trees := map[string]tree{small: smallTree, large: largeTree}
			for branch, t := range trees {
				r.Progress(api.Task{Step: fmt.Sprintf("writing %d files", t.files)})
				if _, err := r.shell(ctx, branch, fmt.Sprintf("mkdir /tree && cd /tree && seq -w 1000001 %d | split -l 1 -a 6 -d - f && sync", 1000000+t.files)); err != nil {
					return err
				}
			}
			round := 0
			return r.repeat("comparing commits", r.Rounds, func() error {
				round++
				if err := r.diff(ctx, small, smallTree, round); err != nil {
					return err
				}
				return r.diff(ctx, large, largeTree, round)
			})
		})
	})
}

func (r *run) diff(ctx context.Context, branch string, t tree, round int) error {
	path := fmt.Sprintf("/tree/f%06d", round*(t.files-1)/r.Rounds)
	for _, line := range []string{"true", "echo changed >>" + path} { // so that both commits are new
		if _, err := r.shell(ctx, branch, line); err != nil {
			return err
		}
	}
	for _, q := range []Quantity{t.first, t.again} {
		start := time.Now()
		d, err := r.client.Diff(ctx, branch, api.DiffOptions{})
		if r.since(q, start); err != nil {
			return err
		} else if len(d.Files) != 1 || d.Files[0].Path != path {
			return fmt.Errorf("a change of %s has a diff of %d other files", path, len(d.Files))
		}
	}
	return nil
}
