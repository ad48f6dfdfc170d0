package history

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Blame lists the commits, from the root up to a ref, that changed a file.
func (h *History) Blame(ctx context.Context, ref, path string) (api.Blame, error) {
	commits, warnings, err := h.ancestry(ctx, ref, hasNoLastingEffect)
	if err != nil {
		return api.Blame{}, err
	}
	path, err = h.locateIn(ctx, commits[len(commits)-1].ID, path)
	if err != nil {
		return api.Blame{}, explainUnreadable(err)
	}
	b := &blamer{
		commits: commits,
		observe: func(index int) (observation, error) { return h.observeIn(ctx, commits[index].ID, path) },
		result:  api.Blame{Path: validUTF8(path), Warnings: warnings},
	}
	err = b.run()
	b.result.Warnings = append(b.result.Warnings, overlapWarnings(b.result.Items, commits)...)
	return b.result, explainUnreadable(err)
}

// locateIn resolves a user's path as a commit would, and checks that a view can read the result.
func (h *History) locateIn(ctx context.Context, commitID, path string) (string, error) {
	v, err := h.openView(ctx, commitID)
	if err != nil {
		return "", err
	}
	defer v.close()
	path, err = v.locate(path, followLastSymlink)
	if err != nil {
		return "", err
	}
	return path, v.checkReadable(path)
}

// observeIn returns an observation of a clean, absolute path in a commit.
func (h *History) observeIn(ctx context.Context, commitID, path string) (observation, error) {
	v, err := h.openView(ctx, commitID)
	if err != nil {
		return observation{}, err
	}
	obs, err := v.observe(path)
	if err != nil {
		v.close()
	}
	return obs, err
}

// overlapWarnings warns of each entry whose commit also holds work of another command, which was
// still running. There is no way to tell which of the two commands changed the file.
func overlapWarnings(entries []api.BlameEntry, commits []api.Commit) (warnings []string) {
	blamed := map[string]bool{}
	for _, e := range entries {
		blamed[e.Commit.ID] = true
	}
	// Of the commits after c, earliest is the one whose command started first.
	var earliest api.Commit
	for _, c := range slices.Backward(commits) {
		if blamed[c.ID] && earliest.ID != "" && earliest.StartedAt.Before(c.CreatedAt) {
			warnings = append(warnings, fmt.Sprintf(
				"the change in commit %.12s may be by the command of commit %.12s, which was running too", c.ID, earliest.ID))
		}
		if !c.StartedAt.IsZero() && (earliest.ID == "" || c.StartedAt.Before(earliest.StartedAt)) {
			earliest = c
		}
	}
	slices.Reverse(warnings)
	return warnings
}

// blamer searches a history for the changes to one file. It observes as few commits as it can,
// since each observation may start a machine. It keeps splitting the history, and skips a span
// only if the span's two ends prove that the file was untouched in between.
//
// Its methods name a commit by its index in commits.
type blamer struct {
	commits []api.Commit
	// observe returns the state of the file in one commit.
	observe func(index int) (observation, error)
	patches patcher
	result  api.Blame
	// lastEntryFrom is the commit that the last entry of the result was compared with.
	lastEntryFrom int
}

// run fills in the result. It fails if the path is a folder, or never existed.
func (b *blamer) run() error {
	last := len(b.commits) - 1
	tip, err := b.observe(last)
	if err != nil {
		return err
	}
	tip.close()
	errFolder := fault.Invalid("%.200q is a folder", b.result.Path).
		WithHint("Name a file. A diff takes a folder.")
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
	case len(b.result.Items) == 0:
		return api.Errorf(api.CodeNotFound,
			"%.200q is not in commit %s, or in any before it", b.result.Path, b.commits[last].ID).
			WithHint("`ramet files ls COMMIT:FOLDER` lists a folder. A relative path starts where commands do.")
	case !slices.ContainsFunc(b.result.Items, isFile):
		return errFolder
	}
	return nil
}

// beforeFirst is the index that stands for the time before the first commit, when there were no files.
const beforeFirst = -1

// search adds the changes that come after the commit from, up to and including the commit to.
// It adds the oldest first.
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

// compare observes the two ends of a span. If they are neighbours, it adds any change between them.
// Otherwise it says where to split the span, unless the file cannot have changed within it.
func (b *blamer) compare(from, to int) (middle int, mustSplit bool, err error) {
	older, err := b.observeStart(from)
	if err != nil {
		return 0, false, err
	}
	defer older.close()
	newer, err := b.observe(to)
	if err != nil {
		return 0, false, err
	}
	defer newer.close()
	for _, warning := range slices.Concat(older.warnings, newer.warnings) {
		if !slices.Contains(b.result.Warnings, warning) {
			b.result.Warnings = append(b.result.Warnings, warning)
		}
	}
	same, err := equal(older.file(), newer.file())
	switch {
	case err != nil:
		return 0, false, err
	case to > from+1:
		mustSplit = !same || !untouchedBetween(older, newer)
		return b.splitPoint(from, to, newer), mustSplit, nil
	case same:
		return 0, false, nil
	}
	return 0, false, b.add(to, older, newer)
}

// observeStart observes the start of a span, which may be beforeFirst.
func (b *blamer) observeStart(index int) (observation, error) {
	if index == beforeFirst {
		return observation{close: func() {}}, nil
	}
	return b.observe(index)
}

// add lists the change that first shows in the commit at index. If one command changed the file
// both before and after a checkpoint, its changes become one entry, unless they cancel out.
func (b *blamer) add(index int, older, newer observation) error {
	commit := b.responsible(index)
	from := index - 1
	if last := len(b.result.Items) - 1; last >= 0 && b.result.Items[last].Commit.Depth == commit.Depth {
		beforeCommand, err := b.observeStart(b.lastEntryFrom)
		if err != nil {
			return err
		}
		defer beforeCommand.close()
		cancelOut, err := equal(beforeCommand.file(), newer.file())
		if err != nil {
			return err
		}
		if !cancelOut {
			// Replace the last entry with one that spans both changes.
			b.result.Items = b.result.Items[:last]
			older = beforeCommand
			from = b.lastEntryFrom
		}
	}
	change, err := b.patches.describe(older.file(), newer.file())
	if err != nil {
		return err
	}
	b.result.Items = append(b.result.Items, api.BlameEntry{Commit: commit, FileChange: change})
	b.lastEntryFrom = from
	return nil
}

// responsible returns the commit to blame for a change that first shows at index. That is the
// commit at index, unless it is a sleep or a checkpoint made while commands were running. Then it
// is the commit of the first of those commands to end.
func (b *blamer) responsible(index int) api.Commit {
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

// splitPoint picks a commit strictly between from and to. It prefers the first commit after the
// path was last changed, which is usually the one that holds the change.
func (b *blamer) splitPoint(from, to int, newer observation) int {
	changed := newer.lastChange()
	guess := sort.Search(len(b.commits), func(i int) bool { return b.commits[i].CreatedAt.UnixNano() >= changed })
	if from < guess && guess <= to {
		return min(guess, to-1)
	}
	return (from + to) / 2
}
