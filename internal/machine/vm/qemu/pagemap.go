package qemu

import (
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// This file wraps the two kernel interfaces that track writes: a userfaultfd in its asynchronous
// write-protect mode marks the written pages, and the PAGEMAP_SCAN ioctl lists them.

// These constants are from linux/userfaultfd.h.
const (
	// uffdUserModeOnly makes a userfaultfd that needs no privilege.
	uffdUserModeOnly     = 1
	userfaultfdFlags     = unix.O_CLOEXEC | uffdUserModeOnly
	uffdioAPI            = 0xc018aa3f
	uffdioRegister       = 0xc020aa00
	uffdAPI              = 0xaa
	featureWPUnpopulated = 1 << 13
	featureWPAsync       = 1 << 15
	registerModeWP       = 1 << 1
)

// These constants are from linux/fs.h.
const (
	pagemapScan      = 0xc0606610
	scanWPMatching   = 1 << 0
	scanCheckWPAsync = 1 << 1
	pageIsWritten    = 1 << 1
	pageIsFile       = 1 << 2
	pageIsPresent    = 1 << 3
	pageIsSwapped    = 1 << 4
)

// A read of /proc/PID/pagemap gives an entry of entrySize bytes for each page, with these bits.
const (
	entrySize    = 8
	entryPresent = 1 << 63
	entrySwapped = 1 << 62
	entryFile    = 1 << 61
)

// scanArg is the kernel's struct pm_scan_arg.
type scanArg struct {
	size, flags, start, end, walkEnd uint64
	vec                              *pageRegion
	vecLen, _                        uint64
	// A page matches if it has all the categories in all, and one of those in anyOf, after those in
	// inverted are flipped. Neighbouring pages form one region if they agree in the categories in
	// report.
	inverted, all, anyOf, report uint64
}

// pageRegion is the kernel's struct page_region.
type pageRegion struct{ start, end, _ uint64 }

func ioctl[T any](f *os.File, request uintptr, arg *T) (result int, err error) {
	err = jail.WithDescriptor(f, func(fd int) error {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg)))
		if errno != 0 {
			return errno
		}
		result = int(n)
		return nil
	})
	return result, err
}

// enableWriteTracking has the kernel resolve a userfaultfd's write faults by itself, and only mark
// the pages as written.
func enableWriteTracking(uffd *os.File) error {
	_, err := ioctl(uffd, uffdioAPI, &[3]uint64{uffdAPI, featureWPAsync | featureWPUnpopulated})
	return err
}

// probeWriteTracking returns an error unless the host's kernel can track writes.
func probeWriteTracking() error {
	fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, userfaultfdFlags, 0, 0)
	if errno != 0 {
		return fmt.Errorf("userfaultfd: %w", errno)
	}
	uffd := os.NewFile(fd, "userfaultfd")
	defer uffd.Close()
	if err := enableWriteTracking(uffd); err != nil {
		return fmt.Errorf("asynchronous write protection: %w", err)
	}
	return nil
}

// maxScanRegions is the size of the kernel's own buffer for a scan. If it is asked for more, the
// kernel walks in several rounds, and may report a walkEnd that lies before regions that it
// returned.
const maxScanRegions = 512

// scanPages appends to regions the runs of pages that match arg, from arg.start all the way to
// arg.end.
func scanPages(pagemap *os.File, regions []pageRegion, arg scanArg) ([]pageRegion, error) {
	arg.size = uint64(unsafe.Sizeof(arg))
	for arg.start < arg.end {
		room := min(maxScanRegions, int(arg.end-arg.start)/vm.PageSize)
		regions = slices.Grow(regions, room)
		// The kernel writes into the slice's spare capacity.
		arg.vec = &regions[:cap(regions)][len(regions)]
		arg.vecLen = uint64(room)
		n, err := ioctl(pagemap, pagemapScan, &arg)
		if err != nil {
			return nil, err
		}
		regions = regions[:len(regions)+n]
		arg.start = arg.walkEnd
	}
	return regions, nil
}
