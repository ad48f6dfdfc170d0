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

// fsmap is the kernel's struct of that name.
type fsmap struct {
	device, flags                   uint32
	physical, owner, offset, length uint64
	_                               [3]uint64
}

// freeBlocks asks the root file system, since Firecracker's disk has no discard.
func (j job) freeBlocks() error {
	const getFSMap, special, ownerFree, last = 0xc0c0583b, 0x10, 1, 0x20
	root, err := os.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	query := new(struct {
		_, _, count, entries uint32
		_                    [6]uint64
		low, high            fsmap
		records              [1024]fsmap
	})
	query.count = uint32(len(query.records))
	query.high = fsmap{device: math.MaxUint32, flags: math.MaxUint32, physical: math.MaxUint64, owner: math.MaxUint64, offset: math.MaxUint64}
	for query.low.flags&last == 0 {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, root.Fd(), getFSMap, uintptr(unsafe.Pointer(query))); errno != 0 {
			return fmt.Errorf("list the disk's free blocks: %w", errno)
		}
		if query.entries == 0 {
			break
		}
		for _, r := range query.records[:query.entries] {
			first, end := int64(r.physical+pageSize-1)/pageSize, int64(r.physical+r.length)/pageSize
			if query.low = r; r.flags&special != 0 && r.owner == ownerFree && first < end {
				if err := j.Send(&guestproto.Unused{First: first, Count: end - first}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// drainCPULists has the CPUs give back the free pages that they keep at hand, which are
// tens of megabytes, and do not show as free. Each refresh lowers their limit by an eighth.
func drainCPULists() error {
	const fraction = "/proc/sys/vm/percpu_pagelist_high_fraction"
	was, err := os.ReadFile(fraction)
	if err != nil {
		return err
	}
	err = os.WriteFile(fraction, []byte("1000000"), 0)
	for i := 0; i < 64 && err == nil; i++ {
		err = os.WriteFile("/proc/sys/vm/stat_refresh", []byte("1"), 0)
	}
	return errors.Join(err, os.WriteFile(fraction, was, 0))
}

// freeMemory looks twice, since the kernel answers without a lock.
func (j job) freeMemory() error {
	const buddy, batch = 1 << 10, 8192
	flags, err := os.Open("/proc/kpageflags")
	if err != nil {
		return err
	}
	defer flags.Close()
	looks, run := new([2][batch]uint64), guestproto.Unused{Memory: true}
	for first, count := int64(0), batch; count == batch; first += batch {
		for i := range looks {
			n, err := flags.ReadAt((*[8 * batch]byte)(unsafe.Pointer(&looks[i]))[:], 8*first)
			if count = min(count, n/8); err != nil && !errors.Is(err, io.EOF) {
				return err
			}
		}
		for i := range min(count+1, batch) { // one past the last page, to end the last run
			if i < count && looks[0][i]&looks[1][i]&buddy != 0 {
				run.Count++
				continue
			}
			if run.Count > 0 {
				if err := j.Send(&run); err != nil {
					return err
				}
			}
			run.First, run.Count = first+int64(i)+1, 0
		}
	}
	return nil
}
