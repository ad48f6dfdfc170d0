package machine

import (
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	// highMemory is the guest-physical page, at 4 GiB, where RAM continues after the hole for
	// devices.
	highMemory = 4 << 30 / vm.PageSize
	// firstTrimmed is the first page that Trim may zero. Below it, firmware and devices lie over
	// the RAM.
	firstTrimmed = 16 << 20 / vm.PageSize
)

// bootMemory translates guest-physical page numbers to those of the memory file, for the memory
// that a guest booted with. The guest sees the file's first lowPages pages from 0 on, and the rest
// from highMemory on.
type bootMemory struct {
	lowPages   int64
	totalPages int64
}

func bootMemoryOf(driver vm.Driver, machine catalog.Machine) bootMemory {
	bootBytes, _ := vm.MemoryLayout(machine.Shape, machine.Added)
	return bootMemory{lowPages: driver.LowMemory(bootBytes) / vm.PageSize, totalPages: bootBytes / vm.PageSize}
}

// pageInFile translates one page, and reports whether it is in the boot memory.
func (b bootMemory) pageInFile(physical int64) (inFile int64, ok bool) {
	if physical < b.lowPages {
		return physical, true
	}
	inFile = physical - highMemory + b.lowPages
	return inFile, physical >= highMemory && inFile < b.totalPages
}

// trimmableInFile translates the parts of an extent that Trim may zero. The extent comes from the
// guest, and may hold any numbers.
func (b bootMemory) trimmableInFile(physical vm.Extent) []vm.Extent {
	low := clip(physical, firstTrimmed, b.lowPages)
	high := clip(physical, highMemory, highMemory+b.totalPages-b.lowPages)
	for i := range high {
		high[i].First -= highMemory - b.lowPages
	}
	return append(low, high...)
}

// clip returns the part of e that lies in the pages [from, to), as one extent or none. It is safe
// against overflow for any e.
func clip(e vm.Extent, from, to int64) []vm.Extent {
	if e.First < 0 || e.First >= to || e.Count < 1 {
		return nil
	}
	first := max(e.First, from)
	end := e.First + min(e.Count, to-e.First)
	if first >= end {
		return nil
	}
	return []vm.Extent{{First: first, Count: end - first}}
}
