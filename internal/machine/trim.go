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
	trimBytes    = 32 << 20
	trimPatience = time.Minute
	// Below firstTrimmed, firmware and devices lie over the RAM.
	firstTrimmed = 16 << 20 / vm.PageSize
	highMemory   = 4 << 30 / vm.PageSize
)

// Trim keeps what a guest has deleted out of its next commits, if that is much. It
// stores the machine, and then zeroes there the pages that the guest calls free. One
// that the guest has written meanwhile, or writes later, is stored over the zeros.
func (m *Machine) Trim(ctx context.Context) error {
	if m.suspended || m.Link.Deleted(m.disk.Spilled()) < trimBytes {
		return nil
	}
	defer m.Link.Recount()
	ctx, cancel := context.WithTimeout(ctx, trimPatience)
	defer cancel()
	// Blocks are free only once the guest's journal has their release.
	if err := m.Sync(ctx); err != nil {
		return err
	}
	cut, end := m.startStoring() // no write may reach the store before the zeros do
	defer end()
	var stored Commit
	if err := m.storeWhole(cut, func(c Commit) { stored = c }); err != nil {
		return err
	}
	runs, err := m.Link.Unused(ctx)
	if err != nil {
		return err
	}
	var memory, disk []vm.Extent
	booted, _ := vm.Room(m.last.Shape, m.last.Added)
	for _, run := range runs {
		if e := (vm.Extent{First: run.First, Count: run.Count}); !run.Memory {
			disk = append(disk, clip(e, 0, stored.Machine.Disk.Pages())...)
		} else if !m.diskOnly {
			memory = append(memory, inMemoryFile(e, m.driver.LowMemory(booted)/vm.PageSize, booted/vm.PageSize)...)
		}
	}
	return m.zero(cut, memory, disk)
}

// clip returns the part of e from page from up to page to, if there is one.
func clip(e vm.Extent, from, to int64) []vm.Extent {
	if e.First < 0 || e.First >= to || e.Count < 1 {
		return nil
	}
	first, end := max(e.First, from), e.First+min(e.Count, to-e.First)
	if first >= end {
		return nil
	}
	return []vm.Extent{{First: first, Count: end - first}}
}

// inMemoryFile translates guest-physical pages, as far as they are of the memory that
// it booted with: low pages from 0 on, and the rest from 4 GiB on.
func inMemoryFile(e vm.Extent, low, booted int64) []vm.Extent {
	high := clip(e, highMemory, highMemory+booted-low)
	for i := range high {
		high[i].First -= highMemory - low
	}
	return append(clip(e, firstTrimmed, low), high...)
}

func (m *Machine) zero(cut *pagefs.Cut, memory, disk []vm.Extent) error {
	zeroAll := func(e *store.Editor, extents []vm.Extent) (err error) {
		for i := 0; i < len(extents) && err == nil; i++ {
			err = e.Zero(extents[i].First, extents[i].Count)
		}
		return err
	}
	w := m.store.NewWriter()
	defer w.Close()
	e := w.Edit(m.ahead.hold.Volume())
	if err := zeroAll(e, memory); err != nil {
		return err
	}
	trimmed, err := e.Finish()
	if err == nil {
		err = cut.Amend(w, func(e *store.Editor) error { return zeroAll(e, disk) })
	}
	if err == nil {
		err = w.Sync()
	}
	if err != nil {
		return err
	}
	cut.Keep()
	m.ahead.hold.Move(trimmed)
	m.ahead.bytes += w.Stored()
	return nil
}
