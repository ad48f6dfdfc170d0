package history

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// blamer looks at as few commits as it can, since each look may start a machine. It halves
// the history, and leaves out only a span whose two ends prove that the file was untouched.
type blamer struct {
	commits []api.Commit
	// look returns the file as the commit with an index has it.
	look    func(index int) (sighting, error)
	patches patcher
	blame   api.Blame
	// lastFrom is the index of the commit that the last entry of blame compares with.
	lastFrom int
}

// Blame lists the commits up to a ref that changed a file.
func Blame(ctx context.Context, o *engine.Org, ref, path string) (api.Blame, error) {
	commits, warnings, err := line(ctx, o, ref, undone)
	if err != nil {
		return api.Blame{}, err
	}
	tip, err := open(ctx, o, commits[len(commits)-1].ID)
	if err != nil {
		return api.Blame{}, explain(err)
	}
	path, err = tip.locate(path, true)
	if err == nil {
		err = tip.checkReadable(path)
	}
	tip.close()
	if err != nil {
		return api.Blame{}, explain(err)
	}
	b := &blamer{commits: commits, blame: api.Blame{Path: strings.ToValidUTF8(path, "\uFFFD"), Warnings: warnings}}
	b.look = func(index int) (sighting, error) {
		v, err := open(ctx, o, commits[index].ID)
		if err != nil {
			return sighting{}, err
		}
		s, err := v.sight(path)
		if err != nil {
			v.close()
		}
		return s, err
	}
	err = b.run()
	b.blame.Warnings = append(b.blame.Warnings, overlapWarnings(b.blame.Items, commits)...)
	return b.blame, explain(err)
}

// overlapWarnings names the entries whose commits also hold work of a command that was still running.
// Nothing tells which of the two changed the file.
func overlapWarnings(entries []api.BlameEntry, commits []api.Commit) (warnings []string) {
	blamed := map[string]bool{}
	for _, e := range entries {
		blamed[e.Commit.ID] = true
	}
	var earliest api.Commit // of the later commits, the one whose command started first
	for _, c := range slices.Backward(commits) {
		if blamed[c.ID] && earliest.ID != "" && earliest.StartedAt.Before(c.CreatedAt) {
			warnings = append(warnings, fmt.Sprintf("the change in commit %.12s may be by the command of commit %.12s, which was running too", c.ID, earliest.ID))
		}
		if !c.StartedAt.IsZero() && (earliest.ID == "" || c.StartedAt.Before(earliest.StartedAt)) {
			earliest = c
		}
	}
	slices.Reverse(warnings)
	return warnings
}

func (b *blamer) run() error {
	last := len(b.commits) - 1
	tip, err := b.look(last)
	if err != nil {
		return err
	}
	tip.close()
	errFolder := api.Errorf(api.CodeInvalidRequest, "%.200q is a folder", b.blame.Path).WithHint("Name a file. A diff takes a folder.")
	if tip.file().isFolder() {
		return errFolder
	}
	if err := b.search(beforeFirst, 0); err != nil {
		return err
	}
	if err := b.search(0, last); err != nil {
		return err
	}
	isFile := func(e api.BlameEntry) bool { return e.After != nil && e.After.Type != api.FileFolder }
	switch {
	case len(b.blame.Items) == 0:
		return api.Errorf(api.CodeNotFound, "%.200q is not in commit %s, or in any before it", b.blame.Path, b.commits[last].ID).
			WithHint("`ramet files ls COMMIT:FOLDER` lists a folder. A relative path starts where commands do.")
	case !slices.ContainsFunc(b.blame.Items, isFile):
		return errFolder
	}
	return nil
}

// beforeFirst is the index of the time before the first commit, when there were no files.
const beforeFirst = -1

// search adds the changes after one commit, up to another, oldest first.
func (b *blamer) search(from, to int) error {
	if from == to {
		return nil
	}
	middle, mustSplit, err := b.compare(from, to)
	if err != nil || !mustSplit {
		return err
	}
	if err := b.search(from, middle); err != nil {
		return err
	}
	return b.search(middle, to)
}

// compare looks at the two ends of a span. It adds the change if they are neighbours, and
// otherwise says where to split the span, unless nothing can have happened in it.
func (b *blamer) compare(from, to int) (middle int, mustSplit bool, err error) {
	older, err := b.lookFrom(from)
	if err != nil {
		return 0, false, err
	}
	defer older.close()
	newer, err := b.look(to)
	if err != nil {
		return 0, false, err
	}
	defer newer.close()
	for _, warning := range slices.Concat(older.warnings, newer.warnings) {
		if !slices.Contains(b.blame.Warnings, warning) {
			b.blame.Warnings = append(b.blame.Warnings, warning)
		}
	}
	same, err := equal(older.file(), newer.file())
	switch {
	case err != nil:
		return 0, false, err
	case to > from+1:
		return b.split(from, to, newer), !same || !untouchedBetween(older, newer), nil
	case same:
		return 0, false, nil
	}
	return 0, false, b.add(to, older, newer)
}

// lookFrom is look for the start of a span, which may be beforeFirst.
func (b *blamer) lookFrom(index int) (sighting, error) {
	if index == beforeFirst {
		return sighting{close: func() {}}, nil
	}
	return b.look(index)
}

// add lists a change that first shows in the commit with an index. The changes that one command
// made before and after a checkpoint become one entry, unless they cancel out.
func (b *blamer) add(index int, older, newer sighting) error {
	culprit, from, last := b.culprit(index), index-1, len(b.blame.Items)-1
	if last >= 0 && b.blame.Items[last].Commit.Depth == culprit.Depth {
		oldest, err := b.lookFrom(b.lastFrom)
		if err != nil {
			return err
		}
		defer oldest.close()
		cancelOut, err := equal(oldest.file(), newer.file())
		if err != nil {
			return err
		}
		if !cancelOut {
			older, from, b.blame.Items = oldest, b.lastFrom, b.blame.Items[:last]
		}
	}
	change, err := b.patches.describe(older.file(), newer.file())
	b.blame.Items, b.lastFrom = append(b.blame.Items, api.BlameEntry{Commit: culprit, FileChange: change}), from
	return err
}

// culprit returns the commit with an index or, if that is a sleep or a checkpoint, the commit
// of the first command to end of those that were running then, if there is any.
func (b *blamer) culprit(index int) api.Commit {
	c := b.commits[index]
	if c.Kind.IsStep() {
		return c
	}
	for _, later := range b.commits[index+1:] {
		if catalog.MidCommand(c.Kind, c.CreatedAt, later.StartedAt) {
			return later
		}
	}
	return c
}

// split picks a commit between two. The time of the last change at the path mostly names the right one.
func (b *blamer) split(from, to int, newer sighting) int {
	changed := newer.lastChange()
	guess := sort.Search(len(b.commits), func(i int) bool { return b.commits[i].CreatedAt.UnixNano() >= changed })
	if from < guess && guess <= to {
		return min(guess, to-1)
	}
	return (from + to) / 2
}
