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
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// maxChanges is stated in docs/limits.md.
const maxChanges = 20_000

var errFull = errors.New("a reply holds no more")

// Diff says what differs between a ref and an older one.
func Diff(ctx context.Context, o *engine.Org, ref string, opts api.DiffOptions) (api.Diff, error) {
	d := api.Diff{Files: []api.FileChange{}, Started: []api.Process{}, Ended: []api.Process{}}
	pair, err := pickPair(ctx, o, ref, opts.From)
	if err != nil {
		return d, err
	}
	d.From, d.To = pair.from, pair.to
	if d.From == d.To {
		return d, nil
	}
	older, newer, err := openBoth(ctx, o, d.From, d.To)
	if err != nil {
		return d, explain(err)
	}
	defer older.close()
	defer newer.close()
	within, err := newer.locate(cmp.Or(opts.Path, "/"), false)
	if err == nil {
		err = older.completeWithin(within)
	}
	if err != nil {
		return d, explain(err)
	}
	d.Warnings = slices.Concat(older.warningsWithin(within), newer.warningsWithin(within), pair.warnings)
	if older.diskOnly == "" && newer.diskOnly == "" {
		d.Started, d.Ended = newer.runsBeyond(older, pair.inLine), older.runsBeyond(newer, pair.inLine)
	}
	if err := newer.checkReadable(within); err != nil {
		d.Warnings = append(d.Warnings, err.Error())
	}
	if older.tooManyProcesses || newer.tooManyProcesses {
		d.Warnings = append(d.Warnings, fmt.Sprintf("only the first %d processes of each commit are compared", maxProcesses))
	}
	err = compareFiles(&d, older, newer, within, opts.Stat)
	if d.Truncated = errors.Is(err, errFull); d.Truncated {
		err = nil
	}
	slices.SortStableFunc(d.Files, func(a, b api.FileChange) int { return strings.Compare(a.Path, b.Path) })
	return d, explain(err)
}

func compareFiles(d *api.Diff, older, newer *view, within string, statOnly bool) error {
	patches := patcher{stat: statOnly}
	add := func(before, after *file) error {
		if len(d.Files) == maxChanges {
			return errFull
		}
		change, err := patches.describe(before, after)
		d.Files = append(d.Files, change)
		return err
	}
	err := ext4.Comparison{
		Older: older.disk, Newer: newer.disk, Suspects: slices.Concat(older.mapped, newer.mapped), Within: within,
		Report: func(path string, a, b *ext4.Inode) error {
			before, err := onDisk(path, a)
			after, otherErr := onDisk(path, b)
			if err = cmp.Or(err, otherErr); err != nil {
				return err
			}
			return add(before, after)
		},
	}.Run()
	if err != nil || older.diskOnly != "" || newer.diskOnly != "" {
		return err
	}
	return compareMemory(older, newer, within, add)
}

// compareMemory calls add for each path on tmpfs that differs, with nil where it is missing.
func compareMemory(older, newer *view, within string, add func(before, after *file) error) error {
	olderHasGap, newerHasGap := older.gapWithin(within) != nil, newer.gapWithin(within) != nil
	paths := slices.AppendSeq(slices.Collect(maps.Keys(older.memory)), maps.Keys(newer.memory))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		before, after := older.memory[path], newer.memory[path]
		if !ext4.Under(path, within) || before == nil && olderHasGap || after == nil && newerHasGap {
			continue
		}
		same, err := equal(before, after)
		if !same && err == nil {
			err = add(before, after)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runsBeyond lists the processes that other lacks. Two forks can start different programs
// with one id in one tick, so arguments count too, unless one commit grew from the other.
func (v *view) runsBeyond(other *view, inLine bool) []api.Process {
	identify := func(p guestproto.Process) guestproto.Process {
		if inLine {
			p.UID, p.Command = 0, ""
		}
		return p
	}
	known, list := map[guestproto.Process]bool{}, []api.Process{}
	for p := range other.processes {
		known[identify(p)] = true
	}
	for p := range v.processes {
		if !known[identify(p)] {
			list = append(list, api.Process{PID: int(p.PID), UID: p.UID, Command: strings.ToValidUTF8(p.Command, "\uFFFD")})
		}
	}
	slices.SortFunc(list, func(a, b api.Process) int { return cmp.Compare(a.PID, b.PID) })
	return list
}
