package job

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

const pageSize = 4096

// sendUnused answers OpUnused with the free blocks of the disk, and then the free pages of memory.
func (j job) sendUnused() error {
	root, err := os.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	if err := j.sendFreeBlocks(root, 0); err != nil {
		return err
	}
	for s := range slot(guestproto.Slots) {
		if err := j.sendFreeBlocksOfSlot(s); err != nil {
			return err
		}
	}
	if err := drainCPULists(); err != nil {
		return err
	}
	return j.sendFreeMemory()
}

// These constants are from the kernel's linux/fsmap.h.
const (
	getFSMap          = 0xc0c0583b // FS_IOC_GETFSMAP
	fsmapSpecialOwner = 0x10       // FMR_OF_SPECIAL_OWNER
	fsmapLast         = 0x20       // FMR_OF_LAST
	fsmapOwnerFree    = 1          // FMR_OWN_FREE
)

// fsmap is the kernel's struct fsmap, which describes one extent of a file system.
type fsmap struct {
	device, flags                   uint32
	physical, owner, offset, length uint64
	_                               [3]uint64
}

// fsmapQuery is the kernel's struct fsmap_head, with room for its results.
type fsmapQuery struct {
	_, _, capacity, found uint32
	_                     [6]uint64
	low, high             fsmap
	records               [1024]fsmap
}

func (j job) sendFreeBlocksOfSlot(s slot) error {
	if !s.isBound() {
		return nil
	}
	root, err := s.openRoot()
	if err != nil {
		return err
	}
	defer root.Close()
	return j.sendFreeBlocks(root, uint64(guestproto.SlotOffset(int(s))))
}

// sendFreeBlocks asks the file system that starts at an offset of the disk for its free extents. The
// host cannot learn them from discards, because Firecracker's disk has none.
func (j job) sendFreeBlocks(root *os.File, offset uint64) error {
	query := new(fsmapQuery)
	query.capacity = uint32(len(query.records))
	query.high = fsmap{
		device:   math.MaxUint32,
		flags:    math.MaxUint32,
		physical: math.MaxUint64,
		owner:    math.MaxUint64,
		offset:   math.MaxUint64,
	}
	for query.low.flags&fsmapLast == 0 {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, root.Fd(), getFSMap, uintptr(unsafe.Pointer(query)))
		if errno != 0 {
			return fmt.Errorf("list the disk's free blocks: %w", errno)
		}
		if query.found == 0 {
			break
		}
		for _, extent := range query.records[:query.found] {
			extent.physical += offset
			if err := j.sendIfFree(extent); err != nil {
				return err
			}
		}
		// The next query continues after the last extent of this one.
		query.low = query.records[query.found-1]
	}
	return nil
}

// sendIfFree sends the whole pages of an extent, if it is free and has any.
func (j job) sendIfFree(extent fsmap) error {
	isFree := extent.flags&fsmapSpecialOwner != 0 && extent.owner == fsmapOwnerFree
	first := int64(extent.physical+pageSize-1) / pageSize
	end := int64(extent.physical+extent.length) / pageSize
	if !isFree || first >= end {
		return nil
	}
	return j.Send(&guestproto.Unused{First: first, Count: end - first})
}

// drainCPULists makes the CPUs give back the free pages that they cache. Those are tens of
// megabytes, and do not show as free. It asks for tiny caches for a moment. The kernel lowers their
// limit by an eighth at each refresh of its statistics, so that takes many refreshes.
func drainCPULists() error {
	const (
		fractionPath = "/proc/sys/vm/percpu_pagelist_high_fraction"
		refreshes    = 64
	)
	original, err := os.ReadFile(fractionPath)
	if err != nil {
		return err
	}
	err = os.WriteFile(fractionPath, []byte("1000000"), 0)
	for i := 0; i < refreshes && err == nil; i++ {
		err = os.WriteFile("/proc/sys/vm/stat_refresh", []byte("1"), 0)
	}
	return errors.Join(err, os.WriteFile(fractionPath, original, 0))
}

const (
	// freePageFlag is KPF_BUDDY, which /proc/kpageflags sets for a free page.
	freePageFlag = 1 << 10
	// batchPages is how many pages' flags are read at a time.
	batchPages = 8192
)

// flagBatch has the flags of consecutive pages.
type flagBatch [batchPages]uint64

// read fills the batch from page first on, and returns for how many pages it has flags.
func (b *flagBatch) read(kpageflags *os.File, first int64) (int, error) {
	const wordSize = 8
	n, err := kpageflags.ReadAt((*[wordSize * batchPages]byte)(unsafe.Pointer(b))[:], wordSize*first)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n / wordSize, err
}

// sendFreeMemory sends the runs of free pages of memory. The kernel reports a page's flags without
// taking a lock, so a page counts as free only if two reads agree.
func (j job) sendFreeMemory() error {
	kpageflags, err := os.Open("/proc/kpageflags")
	if err != nil {
		return err
	}
	defer kpageflags.Close()
	reads := new([2]flagBatch)
	run := guestproto.Unused{Memory: true}
	count := batchPages
	for first := int64(0); count == batchPages; first += batchPages {
		for i := range reads {
			n, err := reads[i].read(kpageflags, first)
			if err != nil {
				return err
			}
			count = min(count, n)
		}
		// In the last batch the loop goes one past the last page, which ends the last run.
		for i := range min(count+1, batchPages) {
			if i < count && reads[0][i]&reads[1][i]&freePageFlag != 0 {
				run.Count++
				continue
			}
			if run.Count > 0 {
				if err := j.Send(&run); err != nil {
					return err
				}
			}
			run.First = first + int64(i) + 1
			run.Count = 0
		}
	}
	return nil
}
