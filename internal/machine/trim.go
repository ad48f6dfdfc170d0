package machine

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/pagefs"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// trimBytes is how much a guest must have deleted for a Trim to be worth its time.
	trimBytes = 32 << 20
	// trimPatience bounds a Trim's wait for the guest.
	trimPatience = time.Minute
)

// Trim keeps the files that a guest has deleted out of its next commits. It does nothing if the
// guest has deleted little, or is suspended.
//
// Trim stores the whole machine, asks the guest for its free pages, and zeroes those in what it
// stored. The guest runs on meanwhile. A page that it writes after the machine was stored is dirty
// again, so the next commit puts it over the zeros.
func (m *Machine) Trim(ctx context.Context) error {
	if m.suspended || m.Link.Deleted(m.disk.Spilled()) < trimBytes {
		return nil
	}
	defer m.Link.Recount()
	ctx, cancel := context.WithTimeout(ctx, trimPatience)
	defer cancel()
	// The guest counts blocks as free only once its journal has recorded their release.
	if err := m.Sync(ctx); err != nil {
		return err
	}
	// Nothing else may store the machine until the zeros are in place, or they could erase newer
	// writes.
	cut, end := m.startStoring()
	defer end()
	var stored Commit
	if err := m.storeWhole(cut, func(c Commit) { stored = c }); err != nil {
		return err
	}
	runs, err := m.Link.Unused(ctx)
	if err != nil {
		return err
	}
	var freeMemory, freeDisk []vm.Extent
	memory := bootMemoryOf(m.driver, m.last)
	for _, run := range runs {
		extent := vm.Extent{First: run.First, Count: run.Count}
		switch {
		case !run.Memory:
			freeDisk = append(freeDisk, clip(extent, 0, stored.Machine.Disk.Pages())...)
		case !m.diskOnly:
			freeMemory = append(freeMemory, memory.trimmableInFile(extent)...)
		}
	}
	return m.zeroStored(cut, freeMemory, freeDisk)
}

// zeroStored zeroes pages in the memory and the disk that storeWhole has just stored. The caller
// holds m.storing.
func (m *Machine) zeroStored(cut *pagefs.Cut, memory, disk []vm.Extent) error {
	w := m.store.NewWriter()
	defer w.Close()
	editor := w.Edit(m.storedAhead.hold.Volume())
	if err := zeroExtents(editor, memory); err != nil {
		return err
	}
	trimmed, err := editor.Finish()
	if err != nil {
		return err
	}
	if err := cut.Amend(w, func(editor *store.Editor) error { return zeroExtents(editor, disk) }); err != nil {
		return err
	}
	if err := w.Sync(); err != nil {
		return err
	}
	cut.Keep()
	m.storedAhead.hold.Move(trimmed)
	m.storedAhead.bytes += w.Stored()
	return nil
}

func zeroExtents(editor *store.Editor, extents []vm.Extent) error {
	for _, e := range extents {
		if err := editor.Zero(e.First, e.Count); err != nil {
			return err
		}
	}
	return nil
}
