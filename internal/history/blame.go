package history

import (
	"context"
	"slices"
	"sort"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// blamer looks at as few commits as it can, since each look may start a machine.
type blamer struct {
	org     *engine.Org
	commits []api.Commit
	path    string
	patches patcher
	blame   api.Blame
}

// sighting is the file at one commit. It must be closed.
type sighting struct {
	*view
	index int
	file  *file // nil if it is missing
}

// Blame lists the commits up to a ref that changed a file.
func Blame(ctx context.Context, o *engine.Org, ref, path string) (api.Blame, error) {
	b := &blamer{org: o, blame: api.Blame{Items: []api.BlameEntry{}}}
	var err error
	if b.commits, b.blame.Warnings, err = line(ctx, o, ref, undone); err == nil {
		err = b.run(ctx, path)
	}
	b.blame.Path = strings.ToValidUTF8(b.path, "\uFFFD")
	return b.blame, explain(err)
}

func (b *blamer) run(ctx context.Context, path string) error {
	last := len(b.commits) - 1
	tip, err := open(ctx, b.org, b.commits[last].ID)
	if err != nil {
		return err
	}
	b.path, err = tip.resolve(path, true)
	if tip.close(); err != nil {
		return err
	}
	seen := last // a file that is gone is looked for in ever longer steps
	for step := 1; ; step *= 2 {
		s, err := b.look(ctx, seen)
		if err != nil {
			return err
		}
		switch s.close(); {
		case s.file != nil && s.file.Mode&syscall.S_IFMT == syscall.S_IFDIR:
			return api.Errorf(api.CodeInvalidRequest, "%.200q is a folder", b.path).WithHint("Name a file. A diff takes a folder.")
		case s.file != nil:
			if err := b.search(ctx, -1, seen); err != nil {
				return err
			}
			return b.search(ctx, seen, last)
		case seen == 0:
			return api.Errorf(api.CodeNotFound, "%.200q is not in commit %s", b.path, b.commits[last].ID).WithHint("If it was removed, name a commit that has it.")
		}
		seen = max(0, last-step)
	}
}

// look takes -1 for the time before the first commit.
func (b *blamer) look(ctx context.Context, index int) (s sighting, err error) {
	if s.index = index; index < 0 {
		s.view = &view{close: func() {}}
		return s, nil
	}
	if s.view, err = open(ctx, b.org, b.commits[index].ID); err != nil {
		return s, err
	}
	for _, warning := range s.warnings {
		if !slices.Contains(b.blame.Warnings, warning) {
			b.blame.Warnings = append(b.blame.Warnings, warning)
		}
	}
	if s.file, err = s.find(b.path); err != nil {
		s.close()
	}
	return s, err
}

// search adds the changes after one commit, up to another, oldest first.
func (b *blamer) search(ctx context.Context, from, to int) error {
	if from == to {
		return nil
	}
	older, err := b.look(ctx, from)
	if err != nil {
		return err
	}
	newer, err := b.look(ctx, to)
	if err != nil {
		older.close()
		return err
	}
	same, err := equal(older.file, newer.file)
	if !same && err == nil && to == from+1 {
		var change api.FileChange
		change, err = b.patches.describe(older.file, newer.file)
		b.blame.Items = append(b.blame.Items, api.BlameEntry{Commit: b.commits[to], FileChange: change})
	}
	older.close()
	newer.close()
	// A file's ctime only grows, so one with the same stamp was not changed and changed back.
	if untouched := same && (older.file == nil || older.file.stamp == newer.file.stamp); untouched || err != nil || to == from+1 {
		return err
	}
	middle := b.split(from, newer)
	if err := b.search(ctx, from, middle); err != nil {
		return err
	}
	return b.search(ctx, middle, to)
}

// split picks a commit between two. The time of a file's last change mostly names the right one.
func (b *blamer) split(from int, to sighting) int {
	if to.file != nil {
		guess := sort.Search(len(b.commits), func(i int) bool { return b.commits[i].CreatedAt.UnixNano() >= to.file.stamp.Changed })
		if from < guess && guess <= to.index {
			return min(guess, to.index-1)
		}
	}
	return (from + to.index) / 2
}
