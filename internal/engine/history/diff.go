package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// maxChanges is how many files one diff lists.
const maxChanges = 20_000

// errTooManyChanges stops a comparison that has reached maxChanges.
var errTooManyChanges = errors.New("a reply holds no more")

// Diff says which files and processes differ between a ref and opts.From, or else what the ref's
// last step changed. If it fails, the result holds whatever was found until then.
func (h *History) Diff(ctx context.Context, ref string, opts api.DiffOptions) (api.Diff, error) {
	d := api.Diff{Files: []api.FileChange{}, Started: []api.Process{}, Ended: []api.Process{}}
	pair, err := h.pickPair(ctx, ref, opts.From)
	if err != nil {
		return d, err
	}
	d.From = pair.from
	d.To = pair.to
	if d.From == d.To {
		return d, nil
	}
	err = h.comparePair(ctx, pair, opts, &d)
	return d, explainUnreadable(err)
}

// comparePair fills in d's warnings, processes and files.
func (h *History) comparePair(ctx context.Context, pair commitPair, opts api.DiffOptions, d *api.Diff) error {
	older, newer, err := h.openViews(ctx, pair.from, pair.to)
	if err != nil {
		return err
	}
	defer older.close()
	defer newer.close()
	within, err := newer.locate(cmp.Or(opts.Path, "/"), keepLastSymlink)
	if err != nil {
		return err
	}
	if err := older.completeWithin(within); err != nil {
		return err
	}

	d.Warnings = slices.Concat(older.warningsWithin(within), newer.warningsWithin(within), pair.warnings)
	if err := newer.checkReadable(within); err != nil {
		d.Warnings = append(d.Warnings, err.Error())
	}
	if older.tooManyProcesses || newer.tooManyProcesses {
		d.Warnings = append(d.Warnings, fmt.Sprintf("only the first %d processes of each commit are compared", maxProcesses))
	}
	if older.hasMemory() && newer.hasMemory() {
		d.Started = newer.processesMissingFrom(older, pair.related)
		d.Ended = older.processesMissingFrom(newer, pair.related)
	}

	d.Files, err = changedFiles(older, newer, within, &patcher{statOnly: opts.Stat})
	if errors.Is(err, errTooManyChanges) {
		d.Truncated = true
		return nil
	}
	return err
}

// changedFiles returns the changes at a path or below it, sorted by path. If it fails, it also
// returns those that it found until then.
func changedFiles(older, newer *view, within string, patches *patcher) ([]api.FileChange, error) {
	changes := []api.FileChange{}
	add := func(before, after *file) error {
		if len(changes) == maxChanges {
			return errTooManyChanges
		}
		change, err := patches.describe(before, after)
		changes = append(changes, change)
		return err
	}
	err := compareDisks(older, newer, within, hidingAgentWrites(older, newer, add))
	if err == nil && older.hasMemory() && newer.hasMemory() {
		err = compareTmpfs(older, newer, within, add)
	}
	slices.SortStableFunc(changes, func(a, b api.FileChange) int { return strings.Compare(a.Path, b.Path) })
	return dropTrustFolders(changes), err
}

// changeFunc is told of a path that differs. The side on which the path is missing is nil.
type changeFunc func(before, after *file) error

// hidingAgentWrites returns a changeFunc that calls add only for what the agent's own writes do not
// explain.
func hidingAgentWrites(older, newer *view, add changeFunc) changeFunc {
	return func(before, after *file) error {
		ownBefore, err := startOfChange(older, newer, cmp.Or(before, after).Path, before)
		if err != nil {
			return err
		}
		ownBefore, err = withoutAgentWrites(ownBefore)
		if err != nil {
			return err
		}
		ownAfter, err := withoutAgentWrites(after)
		if err != nil {
			return err
		}
		if ownBefore == before && ownAfter == after {
			return add(before, after)
		}
		if same, err := equal(ownBefore, ownAfter); err != nil || same {
			return err
		}
		return add(ownBefore, ownAfter)
	}
}

// compareDisks calls add for each path on the disk or in a volume that differs.
func compareDisks(older, newer *view, within string, add changeFunc) error {
	regions := regionsWithin(older, newer, within)
	for _, region := range regions {
		addUnlessCovered := func(before, after *file) error {
			if innermost(regions, cmp.Or(after, before).Path) != region {
				return nil
			}
			return add(before, after)
		}
		if err := compareFileSystems(older, newer, region, addUnlessCovered); err != nil {
			return err
		}
	}
	return nil
}

// compareFileSystems compares a path in the file systems that it is on, and enters no other.
func compareFileSystems(older, newer *view, within string, add changeFunc) error {
	return ext4.Comparison{
		Older: older.fileSystemOf(within),
		Newer: newer.fileSystemOf(within),
		// A write through a mapping can change a file without changing its inode.
		Suspects: slices.Concat(older.mappedInodes, newer.mappedInodes),
		Within:   within,
		Report: func(path string, olderInode, newerInode *ext4.Inode) error {
			// No program sees the records of syncs, and they are no part of what a step did.
			if ext4.Under(path, guestproto.RecordFolder) {
				return nil
			}
			before, err := diskFile(path, olderInode)
			if err != nil {
				return err
			}
			after, err := diskFile(path, newerInode)
			if err != nil {
				return err
			}
			return add(before, after)
		},
	}.Run()
}

// compareTmpfs calls add for each path on tmpfs that differs.
func compareTmpfs(older, newer *view, within string, add changeFunc) error {
	olderHasGap := older.gapWithin(within) != nil
	newerHasGap := newer.gapWithin(within) != nil
	paths := slices.AppendSeq(slices.Collect(maps.Keys(older.tmpfs)), maps.Keys(newer.tmpfs))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		before, after := older.tmpfs[path], newer.tmpfs[path]
		// A file that is missing from an incomplete report may still have been there.
		unknown := (before == nil && olderHasGap) || (after == nil && newerHasGap)
		if unknown || !ext4.Under(path, within) {
			continue
		}
		same, err := equal(before, after)
		if err != nil {
			return err
		}
		if same {
			continue
		}
		if err := add(before, after); err != nil {
			return err
		}
	}
	return nil
}

// processesMissingFrom lists the view's processes that the other view lacks, sorted by id.
//
// If one commit is an ancestor of the other, which related says, a process is identified by its id
// and its start time. Two forks can start different programs with the same id in the same tick, so
// between unrelated commits the user and the arguments must match too.
func (v *view) processesMissingFrom(other *view, related bool) []api.Process {
	identity := func(p guestproto.Process) guestproto.Process {
		if related {
			p.UID = 0
			p.Command = ""
		}
		return p
	}
	inOther := map[guestproto.Process]bool{}
	for p := range other.processes {
		inOther[identity(p)] = true
	}
	missing := []api.Process{}
	for p := range v.processes {
		if !inOther[identity(p)] {
			missing = append(missing, api.Process{PID: int(p.PID), UID: p.UID, Command: validUTF8(p.Command)})
		}
	}
	slices.SortFunc(missing, func(a, b api.Process) int { return cmp.Compare(a.PID, b.PID) })
	return missing
}

// validUTF8 replaces what JSON cannot hold with the replacement character.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
