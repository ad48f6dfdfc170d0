package qemu

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// From linux/userfaultfd.h and linux/fs.h.
const (
	userfaultfdFlags     = unix.O_CLOEXEC | 1 // UFFD_USER_MODE_ONLY, which needs no privilege
	uffdioAPI            = 0xc018aa3f
	uffdioRegister       = 0xc020aa00
	uffdAPI              = 0xaa
	featureWPUnpopulated = 1 << 13
	featureWPAsync       = 1 << 15
	registerModeWP       = 1 << 1

	pagemapScan      = 0xc0606610
	scanWPMatching   = 1 << 0
	scanCheckWPAsync = 1 << 1
	pageIsWritten    = 1 << 1
	pageIsFile       = 1 << 2
	pageIsPresent    = 1 << 3
	pageIsSwapped    = 1 << 4
)

// scanArg is struct pm_scan_arg.
type scanArg struct {
	size, flags, start, end, walkEnd uint64
	vec                              *pageRegion
	vecLen, _                        uint64
	inverted, all, anyOf, report     uint64
}

// pageRegion is struct page_region.
type pageRegion struct{ start, end, _ uint64 }

// ioctl keeps f open meanwhile, or a Kill could give its number to another VM's file.
func ioctl[T any](f *os.File, request uintptr, arg *T) (int, error) {
	var n uintptr
	var errno unix.Errno
	raw, err := f.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			n, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(arg)))
		})
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), err
}

// enableWriteTracking makes the kernel note writes by itself, with no fault for
// anyone to answer.
func enableWriteTracking(uffd *os.File) error {
	_, err := ioctl(uffd, uffdioAPI, &[3]uint64{uffdAPI, featureWPAsync | featureWPUnpopulated})
	return err
}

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

// ram is the guest's memory, as mapped in QEMU.
type ram struct {
	proc    procfs.Proc
	regions []region // in the order of the memory file
	pagemap *os.File
	uffd    *os.File // nil if writes are not tracked

	faultsAtScan     int64
	written, private []pageRegion // reused by scans
}

// region is one mapping.
type region struct {
	start, end uint64
	first      int64 // its first page in the memory file
	tracked    bool  // it is registered with the userfaultfd
}

func (g region) pages() int64 { return int64(g.end-g.start) / vm.PageSize }

// findRAM locates the mappings of the memory files, which have the given sizes.
func findRAM(pid int, sizes []int64, uffd *os.File) (*ram, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return nil, err
	}
	maps, err := proc.ProcMaps()
	if err != nil {
		return nil, err
	}
	r := &ram{proc: proc}
	if uffd != nil && enableWriteTracking(uffd) == nil {
		r.uffd = uffd
	}
	for n, size := range sizes {
		// A mapping has the name of a mount in the jail, or else that of the file.
		name := jail.Memory
		if n > 0 {
			name = jail.Added(n)
		}
		i := slices.IndexFunc(maps, func(m *procfs.ProcMap) bool {
			base, _, _ := strings.Cut(path.Base(m.Pathname), "-")
			return strings.TrimSuffix(base, " (deleted)") == name && int64(m.EndAddr-m.StartAddr) == size
		})
		if i < 0 {
			return nil, fmt.Errorf("process %d has not mapped %s", pid, name)
		}
		r.add(uint64(maps[i].StartAddr), size)
	}
	r.pagemap, err = os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	return r, err
}

// add takes on a mapping.
func (r *ram) add(start uint64, size int64) *region {
	g := region{start: start, end: start + uint64(size)}
	for _, earlier := range r.regions {
		g.first += earlier.pages()
	}
	r.regions = append(r.regions, g)
	return &r.regions[len(r.regions)-1]
}

// track has the kernel note a region's writes. Earlier ones count too. If that
// fails, the slower way is still correct.
func (r *ram) track(g *region) {
	if r.uffd != nil {
		_, err := ioctl(r.uffd, uffdioRegister, &[4]uint64{g.start, g.end - g.start, registerModeWP})
		g.tracked = err == nil
	}
}

// faults counts QEMU's page faults, of which each page that turns dirty takes one.
func (r *ram) faults() int64 {
	stat, _ := r.proc.Stat() // the next call to a QEMU that has ended says so
	return int64(stat.MinFlt + stat.MajFlt)
}

// dirty returns the written pages. If the VM runs, one that is written meanwhile
// may be left to the next call.
func (r *ram) dirty() (extents []vm.Extent, err error) {
	r.faultsAtScan = r.faults()
	for _, g := range r.regions {
		find := r.privatePages
		if g.tracked {
			find = r.writtenPages
		}
		found, err := find(g)
		if err != nil {
			return nil, err
		}
		for _, e := range found {
			extents = append(extents, vm.Extent{First: g.first + e.First, Count: e.Count})
		}
	}
	return extents, nil
}

// writtenPages returns those of a region that were written since the last call.
func (r *ram) writtenPages(g region) ([]vm.Extent, error) {
	// A page that was only read shows as written once, as it was never
	// protected. Asking about files in the same scan would look at every
	// resident page, so a second one covers only what the first found.
	var err error
	r.written, err = r.scan(r.written[:0], scanArg{
		flags: scanWPMatching | scanCheckWPAsync, start: g.start, end: g.end,
		all: pageIsWritten, anyOf: pageIsPresent | pageIsSwapped, report: pageIsWritten,
	})
	r.private = r.private[:0]
	for i := 0; i < len(r.written) && err == nil; i++ {
		r.private, err = r.scan(r.private, scanArg{
			start: r.written[i].start, end: r.written[i].end, inverted: pageIsFile, all: pageIsFile, report: pageIsFile,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("scan for written pages: %w", err)
	}
	extents := make([]vm.Extent, len(r.private))
	for i, region := range r.private {
		extents[i] = vm.Extent{First: int64(region.start-g.start) / vm.PageSize, Count: int64(region.end-region.start) / vm.PageSize}
	}
	return extents, nil
}

// scan appends the regions that match, all the way to arg.end.
func (r *ram) scan(regions []pageRegion, arg scanArg) ([]pageRegion, error) {
	arg.size = uint64(unsafe.Sizeof(arg))
	for arg.start < arg.end {
		// No more than the kernel's own buffer of 512. Past that it walks in
		// several rounds, and may report an end that is behind what it returned.
		room := min(512, int(arg.end-arg.start)/vm.PageSize)
		regions = slices.Grow(regions, room)
		arg.vec, arg.vecLen = &regions[:cap(regions)][len(regions)], uint64(room)
		n, err := ioctl(r.pagemap, pagemapScan, &arg)
		if err != nil {
			return nil, err
		}
		regions, arg.start = regions[:len(regions)+n], arg.walkEnd
	}
	return regions, nil
}

// privatePages returns every page that was written since the mapping was made,
// which are those that no longer come from the file.
func (r *ram) privatePages(g region) ([]vm.Extent, error) {
	const present, swapped, file = 1 << 63, 1 << 62, 1 << 61
	var extents []vm.Extent
	buf := make([]byte, 256<<10)
	for page, pages := int64(0), g.pages(); page < pages; {
		entries := buf[:min(int64(len(buf)), 8*(pages-page))]
		if _, err := r.pagemap.ReadAt(entries, 8*(int64(g.start/vm.PageSize)+page)); err != nil {
			return nil, fmt.Errorf("read pagemap: %w", err)
		}
		for ; len(entries) > 0; entries, page = entries[8:], page+1 {
			if e := binary.LittleEndian.Uint64(entries); e&(present|swapped) == 0 || e&file != 0 {
				continue
			}
			if n := len(extents); n > 0 && extents[n-1].First+extents[n-1].Count == page {
				extents[n-1].Count++
			} else {
				extents = append(extents, vm.Extent{First: page, Count: 1})
			}
		}
	}
	return extents, nil
}

func (r *ram) read(buf []byte, extents []vm.Extent) error {
	const maxVectors = 1024 - vm.MemorySlots // IOV_MAX, less what the regions may add
	remote := make([]unix.RemoteIovec, 0, min(len(extents), maxVectors))
	for batch := range slices.Chunk(extents, maxVectors) {
		size := 0
		remote = remote[:0]
		for _, e := range batch {
			want := size + int(e.Count)*vm.PageSize
			for _, g := range r.regions { // an extent may span several
				if from, to := max(e.First-g.first, 0), min(e.First+e.Count-g.first, g.pages()); from < to {
					length := int(to-from) * vm.PageSize
					remote, size = append(remote, unix.RemoteIovec{Base: uintptr(g.start) + uintptr(from)*vm.PageSize, Len: length}), size+length
				}
			}
			if size != want || size > len(buf) {
				return errors.New("read guest memory: out of range")
			}
		}
		n, err := unix.ProcessVMReadv(r.proc.PID, []unix.Iovec{{Base: unsafe.SliceData(buf), Len: uint64(size)}}, remote, 0)
		if err != nil || n != size {
			return fmt.Errorf("read guest memory: got %d of %d bytes: %w", n, size, cmp.Or(err, io.ErrUnexpectedEOF))
		}
		buf = buf[size:]
	}
	return nil
}
