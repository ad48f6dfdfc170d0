package pagefs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// The overlay is moved to the store at spillPages, and writes wait at
	// maxPages. So on a full host disk the guest stalls, and loses nothing.
	spillPages = 16 << 20 / store.PageSize
	maxPages   = 3 * spillPages
)

var errBlank = errors.New("the disk has no volume yet")

// Disk is one VM's disk: a volume, and over it the writes that are not stored yet.
type Disk struct {
	*File
	store *store.Store
	hold  *store.Hold   // on base
	spill chan struct{} // asks for a spill

	// turn is a lock, held by the open Cut. It comes before a store.Writer.
	turn    chan struct{}
	spilled atomic.Int64 // bytes that spills stored since the last commit
	closed  bool

	mu       sync.RWMutex
	room     sync.Cond // on mu
	base     store.Volume
	layers   []*layer // oldest first; only the last takes writes
	draining int      // above 0, writes do not wait
}

// Disk shows a writable copy of v, a whole number of pages, as a file. v and
// fail are as for Memory, and v must be durable.
func (f *FS) Disk(s *store.Store, v store.Volume, fail func(error)) *Disk {
	d := f.BlankDisk(v.Size)
	d.bind(s, v, fail)
	return d
}

// BlankDisk is a disk of zeros, which may only be read until Bind.
func (f *FS) BlankDisk(size int64) *Disk {
	d := &Disk{spill: make(chan struct{}, 1), turn: make(chan struct{}, 1), layers: []*layer{newLayer()}}
	d.room.L = &d.mu
	open, stop := context.WithCancel(context.Background())
	var spiller sync.WaitGroup
	spiller.Go(func() { d.spillWhenAsked(open) })

	t := f.files
	t.mu.Lock()
	defer t.mu.Unlock()
	file := t.add("disk-", size, d.read)
	file.disk = d
	d.File = t.use(file, func(error) {}, func() {
		stop()
		spiller.Wait()
		// A VM can die while its commit is being written, which needs the hold.
		defer d.StartCut().End()
		d.closed = true
		d.mu.Lock() // a read ahead may outlast the VMM
		defer d.mu.Unlock()
		if d.base.Root = 0; d.hold != nil {
			d.hold.Release()
		}
	})
	return d
}

// Bind makes a BlankDisk what FS.Disk returns.
func (d *Disk) Bind(s *store.Store, v store.Volume, fail func(error)) {
	d.bind(s, v, fail)
	// The zeros that were read must go. ENOENT means that the kernel has none.
	if status := d.table.server.InodeNotify(d.file.id, 0, 0); !status.Ok() && status != fuse.ENOENT {
		fail(fmt.Errorf("drop the disk's cache: %w", syscall.Errno(status)))
	}
}

func (d *Disk) bind(s *store.Store, v store.Volume, fail func(error)) {
	d.table.update(d.file, func() { d.fail = fail })
	d.mu.Lock()
	defer d.mu.Unlock()
	d.store, d.hold, d.base = s, s.Hold(v), v
}

// Abandon lets every write through from now on. A VMM that waits in a write
// cannot be killed, so this comes first.
func (d *Disk) Abandon() { d.addDraining(1) }

func (d *Disk) addDraining(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draining += n
	d.room.Broadcast()
}

// Drain runs pause, which waits for the writes under way, and lets those
// through however full the overlay is.
func (d *Disk) Drain(pause func() error) error {
	d.addDraining(1)
	defer d.addDraining(-1)
	return pause()
}

func (d *Disk) read(p []byte, off int64) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.readLocked(p, off)
}

func (d *Disk) readLocked(p []byte, off int64) error {
	stored := 0 // p[stored:at] is still to be read from base
	for at := 0; at < len(p); {
		number, within := (off+int64(at))/store.PageSize, int((off+int64(at))%store.PageSize)
		n := min(len(p)-at, store.PageSize-within)
		if data := d.overlaid(number); data != nil {
			if err := d.readBase(p[stored:at], off+int64(stored)); err != nil {
				return err
			}
			stored = at + copy(p[at:at+n], data[within:])
		}
		at += n
	}
	return d.readBase(p[stored:], off+int64(stored))
}

// readBase gives zeros where the disk has grown past its base.
func (d *Disk) readBase(p []byte, off int64) error {
	off = min(off, d.base.Size)
	n := min(int64(len(p)), d.base.Size-off)
	if clear(p[n:]); n == 0 {
		return nil
	}
	return d.store.ReadAndLearn(d.base, p[:n], off)
}

// Grow lengthens the disk with zeros, to a whole number of pages.
func (d *Disk) Grow(size int64) {
	d.file.size.Store(size)
	d.table.server.InodeNotify(d.file.id, -1, 0) // fails only if the kernel has nothing cached
}

func (d *Disk) overlaid(number int64) []byte {
	for _, l := range slices.Backward(d.layers) {
		if data := l.page(number); data != nil {
			return data
		}
	}
	return nil
}

func (d *Disk) weight() (pages int) {
	for _, l := range d.layers {
		pages += l.weight()
	}
	return pages
}

// Stalled reports whether writes have to wait for the store.
func (d *Disk) Stalled() bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.weight() >= maxPages
}

// change runs apply on the top layer, once there is room.
func (d *Disk) change(apply func(top *layer) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hold == nil {
		return errBlank
	}
	for d.weight() >= maxPages && d.draining == 0 {
		d.room.Wait()
	}
	err := apply(d.layers[len(d.layers)-1])
	d.spillIfFull()
	return err
}

func (d *Disk) spillIfFull() {
	if d.weight() >= spillPages {
		select {
		case d.spill <- struct{}{}:
		default:
		}
	}
}

// freePages are those of layers that were stored. Fresh memory costs more than the copy into it.
var freePages = sync.Pool{New: func() any { return new([store.PageSize]byte) }}

func (d *Disk) write(p []byte, off int64) error {
	return d.change(func(top *layer) error { return d.writeTo(top, p, off) })
}

func (d *Disk) writeTo(top *layer, p []byte, off int64) error {
	for len(p) > 0 {
		number, within := off/store.PageSize, off%store.PageSize
		page := top.pages[number]
		if page == nil {
			page = freePages.Get().(*[store.PageSize]byte)[:]
			if within != 0 || len(p) < store.PageSize {
				if err := d.readLocked(page, number*store.PageSize); err != nil {
					return err
				}
			}
			top.pages[number] = page
		}
		n := copy(page[within:], p)
		p, off = p[n:], off+int64(n)
	}
	return nil
}

func (d *Disk) zero(off, length int64) error {
	return d.change(func(top *layer) error {
		head := min(length, -off&(store.PageSize-1))
		tail := (length - head) % store.PageSize
		if whole := (span{(off + head) / store.PageSize, (off + length) / store.PageSize}); whole.from < whole.to {
			top.zero(whole)
		}
		if err := d.writeTo(top, zeroPage[:head], off); err != nil {
			return err
		}
		return d.writeTo(top, zeroPage[:tail], off+length-tail)
	})
}
