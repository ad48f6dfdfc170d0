package qemu

import (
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

// ram is the guest's memory, as it is mapped in QEMU. The zero ram has no regions, and belongs to a
// machine with a GPU.
type ram struct {
	proc procfs.Proc
	// regions are in the same order as in the memory file.
	regions []region
	pagemap *os.File
	// uffd is nil if the host's kernel does not track writes.
	uffd *os.File

	// faultsAtScan is what faults returned at the last call of dirty.
	faultsAtScan int64
	// written and private are buffers that writtenPages reuses.
	written, private []pageRegion
}

// region is one mapping of guest memory in QEMU.
type region struct {
	// start and end are addresses in QEMU.
	start, end uint64
	// firstPage is where the region starts in the memory file.
	firstPage int64
	// tracked is true if the region is registered with the userfaultfd.
	tracked bool
}

func (g region) pages() int64 { return int64(g.end-g.start) / vm.PageSize }

// findRAM finds QEMU's mappings of the memory files, whose sizes are given in order. uffd may be
// nil.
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
		// A mapping is named after its mount point in the jail. If the file is not mounted there,
		// the mapping has the file's own name, which goes on after a dash.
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

// add appends a region, and returns it.
func (r *ram) add(start uint64, size int64) *region {
	g := region{start: start, end: start + uint64(size)}
	for _, earlier := range r.regions {
		g.firstPage += earlier.pages()
	}
	r.regions = append(r.regions, g)
	return &r.regions[len(r.regions)-1]
}

// track has the kernel track the writes to a region, including the writes made so far. If that
// fails, dirty falls back on privatePages, which is slower but still correct.
func (r *ram) track(g *region) {
	if r.uffd != nil {
		_, err := ioctl(r.uffd, uffdioRegister, &[4]uint64{g.start, g.end - g.start, registerModeWP})
		g.tracked = err == nil
	}
}

// faults returns how many page faults QEMU has taken. Each page that turns dirty takes a fault, so
// the count estimates the written pages.
func (r *ram) faults() int64 {
	// If QEMU has ended, the next command to it reports that.
	stat, _ := r.proc.Stat()
	return int64(stat.MinFlt + stat.MajFlt)
}

// dirty returns the written pages, numbered as in the memory file. If the VM is running, a page
// that is written during the call may be left to the next call.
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
			extents = append(extents, vm.Extent{First: g.firstPage + e.First, Count: e.Count})
		}
	}
	return extents, nil
}

// writtenPages returns the pages of a tracked region that were written since the last call,
// numbered from the region's start.
func (r *ram) writtenPages(g region) (_ []vm.Extent, err error) {
	// This scan also protects the pages that it finds, so that the next write marks them again.
	r.written, err = scanPages(r.pagemap, r.written[:0], scanArg{
		flags:  scanWPMatching | scanCheckWPAsync,
		start:  g.start,
		end:    g.end,
		all:    pageIsWritten,
		anyOf:  pageIsPresent | pageIsSwapped,
		report: pageIsWritten,
	})
	if err != nil {
		return nil, fmt.Errorf("scan for written pages: %w", err)
	}
	// A page that was only read shows as written once, because it was never protected. Such a page
	// still comes from the file. Asking about that in the first scan would look at every resident
	// page, so a second scan covers only what the first found.
	r.private = r.private[:0]
	for _, found := range r.written {
		notFromFile := scanArg{start: found.start, end: found.end, inverted: pageIsFile, all: pageIsFile, report: pageIsFile}
		if r.private, err = scanPages(r.pagemap, r.private, notFromFile); err != nil {
			return nil, fmt.Errorf("scan for written pages: %w", err)
		}
	}
	extents := make([]vm.Extent, len(r.private))
	for i, found := range r.private {
		extents[i] = vm.Extent{
			First: int64(found.start-g.start) / vm.PageSize,
			Count: int64(found.end-found.start) / vm.PageSize,
		}
	}
	return extents, nil
}

// privatePages returns every page of a region that was written since the region was mapped,
// numbered from the region's start. These are the pages that no longer come from the file.
func (r *ram) privatePages(g region) ([]vm.Extent, error) {
	var extents []vm.Extent
	buf := make([]byte, 256<<10)
	for page, pages := int64(0), g.pages(); page < pages; {
		entries := buf[:min(int64(len(buf)), entrySize*(pages-page))]
		if _, err := r.pagemap.ReadAt(entries, entrySize*(int64(g.start/vm.PageSize)+page)); err != nil {
			return nil, fmt.Errorf("read pagemap: %w", err)
		}
		for ; len(entries) > 0; entries = entries[entrySize:] {
			entry := binary.LittleEndian.Uint64(entries)
			if entry&(entryPresent|entrySwapped) != 0 && entry&entryFile == 0 {
				extents = appendPage(extents, page)
			}
			page++
		}
	}
	return extents, nil
}

// appendPage adds a page to extents, by lengthening the last extent if the page follows it.
func appendPage(extents []vm.Extent, page int64) []vm.Extent {
	if n := len(extents); n > 0 && extents[n-1].First+extents[n-1].Count == page {
		extents[n-1].Count++
		return extents
	}
	return append(extents, vm.Extent{First: page, Count: 1})
}

// maxExtentsPerRead keeps one read within IOV_MAX, which is 1024 vectors. Each border between
// regions may split an extent into two vectors.
const maxExtentsPerRead = 1024 - vm.MemorySlots

// read fills buf with the given pages of the guest's memory, end to end.
func (r *ram) read(buf []byte, extents []vm.Extent) error {
	remote := make([]unix.RemoteIovec, 0, min(len(extents), maxExtentsPerRead))
	for batch := range slices.Chunk(extents, maxExtentsPerRead) {
		size := 0
		remote = remote[:0]
		for _, e := range batch {
			var covered int
			remote, covered = r.appendVectors(remote, e)
			size += covered
			if covered != int(e.Count)*vm.PageSize || size > len(buf) {
				return errors.New("read guest memory: out of range")
			}
		}
		local := []unix.Iovec{{Base: unsafe.SliceData(buf), Len: uint64(size)}}
		n, err := unix.ProcessVMReadv(r.proc.PID, local, remote, 0)
		if err == nil && n != size {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return fmt.Errorf("read guest memory: got %d of %d bytes: %w", n, size, err)
		}
		buf = buf[size:]
	}
	return nil
}

// appendVectors appends the ranges of QEMU's addresses that hold an extent, which may span several
// regions. It also returns how many bytes those ranges cover.
func (r *ram) appendVectors(vectors []unix.RemoteIovec, e vm.Extent) (_ []unix.RemoteIovec, covered int) {
	for _, g := range r.regions {
		from := max(e.First-g.firstPage, 0)
		to := min(e.First+e.Count-g.firstPage, g.pages())
		if from < to {
			length := int(to-from) * vm.PageSize
			vectors = append(vectors, unix.RemoteIovec{Base: uintptr(g.start) + uintptr(from)*vm.PageSize, Len: length})
			covered += length
		}
	}
	return vectors, covered
}
