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
	// spillPages is the size at which the overlay is moved to the store.
	spillPages = 16 << 20 / store.PageSize
	// maxPages is the size of the overlay at which writes wait. If the host's disk is full, the
	// guest therefore stalls and loses nothing.
	maxPages = 3 * spillPages
)

var errBlank = errors.New("the disk has no volume yet")

// Disk is one VM's disk. It is a stored volume, the base, and an overlay in memory with the writes
// that are not stored yet. It is safe for concurrent use.
type Disk struct {
	*File
	// store and hold are nil until the disk is bound to a volume. hold keeps base from collection.
	store *store.Store
	hold  *store.Hold
	// spillWanted wakes spillWhenAsked.
	spillWanted chan struct{}
	// spilled is the result of Spilled.
	spilled atomic.Int64

	// cutLock is a lock that the open Cut holds. It guards closed, and is taken before a
	// store.Writer and before mu.
	cutLock chan struct{}
	closed  bool

	// mu guards the remaining fields.
	mu sync.RWMutex
	// room is signalled when a write that waits for the overlay to shrink may go on.
	room sync.Cond
	base store.Volume
	// layers are the overlay, oldest first. Only the last layer takes writes.
	layers []*layer
	// draining counts the reasons to let writes through however large the overlay is.
	draining int
}

// Disk shows a writable copy of v as a file. v must be durable, and a whole number of pages long.
// Otherwise v and fail are as for Memory.
func (f *FS) Disk(s *store.Store, v store.Volume, fail func(error)) *Disk {
	d := f.BlankDisk(v.Size)
	d.bind(s, v, fail)
	return d
}

// BlankDisk makes a disk of zeros, for a VMM that starts before its disk's volume is known. The
// disk refuses writes until Bind.
func (f *FS) BlankDisk(size int64) *Disk {
	d := &Disk{
		spillWanted: make(chan struct{}, 1),
		cutLock:     make(chan struct{}, 1),
		layers:      []*layer{newLayer()},
	}
	d.room.L = &d.mu
	ctx, stopSpilling := context.WithCancel(context.Background())
	var spiller sync.WaitGroup
	spiller.Go(func() { d.spillWhenAsked(ctx) })

	t := f.files
	t.mu.Lock()
	defer t.mu.Unlock()
	file := t.add("disk-", size, d.read)
	file.disk = d
	d.File = t.use(file, func(error) {}, func() {
		stopSpilling()
		spiller.Wait()
		d.releaseBase()
	})
	return d
}

// releaseBase lets the disk's volume be collected, once the disk is closed.
func (d *Disk) releaseBase() {
	// A VM can die while its commit is being written, and that commit needs the hold.
	cut := d.StartCut()
	defer cut.End()
	d.closed = true

	// The kernel's read-ahead may outlast the VMM. Without a root, such a read gets zeros.
	d.mu.Lock()
	defer d.mu.Unlock()
	d.base.Root = 0
	if d.hold != nil {
		d.hold.Release()
	}
}

// Bind puts a volume behind a BlankDisk, which then works like a disk from FS.Disk.
func (d *Disk) Bind(s *store.Store, v store.Volume, fail func(error)) {
	d.bind(s, v, fail)
	// The kernel must forget the zeros that it has cached.
	if err := d.dropCache(0, v.Size); err != nil {
		fail(err)
	}
}

// dropCache makes the kernel forget what it has cached of a range. The caller must not hold mu, since
// the kernel waits for the reads that are under way.
func (d *Disk) dropCache(off, length int64) error {
	// ENOENT means that the kernel has nothing cached.
	if status := d.table.server.InodeNotify(d.file.id, off, length); !status.Ok() && status != fuse.ENOENT {
		return fmt.Errorf("drop the disk's cache: %w", syscall.Errno(status))
	}
	return nil
}

func (d *Disk) bind(s *store.Store, v store.Volume, fail func(error)) {
	d.table.update(d.file, func() { d.fail = fail })
	d.mu.Lock()
	defer d.mu.Unlock()
	d.store = s
	d.hold = s.Hold(v)
	d.base = v
}

// Abandon lets every write through from now on, however large the overlay is. Call it before
// killing the VMM, which cannot die while it waits in a write.
func (d *Disk) Abandon() { d.addDraining(1) }

func (d *Disk) addDraining(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draining += n
	d.room.Broadcast()
}

// Drain calls pause, and lets every write through meanwhile, however large the overlay is. Pausing
// a VM waits for its writes, so it could otherwise wait for ever.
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

// readLocked reads the base with the overlay on top. It reads each stretch between overlaid pages
// from the base in one call. The caller holds mu.
func (d *Disk) readLocked(p []byte, off int64) error {
	// The bytes p[baseFrom:at] are still to be read from the base.
	baseFrom := 0
	for at := 0; at < len(p); {
		number, within := splitOffset(off + int64(at))
		n := min(len(p)-at, store.PageSize-within)
		if page := d.overlayPage(number); page != nil {
			if err := d.readBase(p[baseFrom:at], off+int64(baseFrom)); err != nil {
				return err
			}
			copy(p[at:at+n], page[within:])
			baseFrom = at + n
		}
		at += n
	}
	return d.readBase(p[baseFrom:], off+int64(baseFrom))
}

// splitOffset returns the page that a byte offset is in, and the offset within that page.
func splitOffset(off int64) (number int64, within int) {
	return off / store.PageSize, int(off % store.PageSize)
}

// readBase reads the base alone. It gives zeros where the disk has grown beyond the base.
func (d *Disk) readBase(p []byte, off int64) error {
	off = min(off, d.base.Size)
	n := min(int64(len(p)), d.base.Size-off)
	clear(p[n:])
	if n == 0 {
		return nil
	}
	return d.store.ReadAndIndex(d.base, p[:n], off)
}

// Size returns the disk's length in bytes.
func (d *Disk) Size() int64 { return d.file.size.Load() }

// Grow lengthens the disk with zeros. size must be a whole number of pages.
func (d *Disk) Grow(size int64) {
	d.file.size.Store(size)
	// The offset -1 makes the kernel forget only the file's attributes. This fails only if it has
	// nothing cached.
	d.table.server.InodeNotify(d.file.id, -1, 0)
}

// overlayPage returns the overlay's newest content for a page, or nil if only the base has it. The
// caller holds mu.
func (d *Disk) overlayPage(number int64) []byte {
	for _, l := range slices.Backward(d.layers) {
		if data := l.page(number); data != nil {
			return data
		}
	}
	return nil
}

// pagesUsed returns the memory that the overlay takes, in pages. The caller holds mu.
func (d *Disk) pagesUsed() (pages int) {
	for _, l := range d.layers {
		pages += l.pagesUsed()
	}
	return pages
}

// topLayer returns the layer that takes writes. The caller holds mu.
func (d *Disk) topLayer() *layer { return d.layers[len(d.layers)-1] }

// Stalled reports whether the overlay is so large that writes have to wait for the store.
func (d *Disk) Stalled() bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.pagesUsed() >= maxPages
}

// change waits until the overlay has room, and then calls apply with mu held.
func (d *Disk) change(apply func(top *layer) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hold == nil {
		return errBlank
	}
	for d.pagesUsed() >= maxPages && d.draining == 0 {
		d.room.Wait()
	}
	err := apply(d.topLayer())
	d.spillIfFull()
	return err
}

// spillIfFull asks for a spill if the overlay is large enough. The caller holds mu.
func (d *Disk) spillIfFull() {
	if d.pagesUsed() >= spillPages {
		select {
		case d.spillWanted <- struct{}{}:
		default:
		}
	}
}

// freePages has the pages of layers that were stored. They are reused, since touching fresh memory
// costs more than the copy into it.
var freePages = sync.Pool{New: func() any { return new([store.PageSize]byte) }}

func (d *Disk) write(p []byte, off int64) error {
	return d.change(func(top *layer) error { return d.writeTo(top, p, off) })
}

// writeTo writes into the top layer. The caller holds mu.
func (d *Disk) writeTo(top *layer, p []byte, off int64) error {
	for len(p) > 0 {
		number, within := splitOffset(off)
		page := top.pages[number]
		if page == nil {
			page = freePages.Get().(*[store.PageSize]byte)[:]
			// A write of part of a page needs the page's old content around it.
			if within != 0 || len(p) < store.PageSize {
				if err := d.readLocked(page, number*store.PageSize); err != nil {
					return err
				}
			}
			top.pages[number] = page
		}
		n := copy(page[within:], p)
		p = p[n:]
		off += int64(n)
	}
	return nil
}

// zero zeroes a range of the disk. The whole pages in it become one span, and the partial pages at
// its ends are written.
func (d *Disk) zero(off, length int64) error {
	toPageBoundary := -off & (store.PageSize - 1)
	headBytes := min(length, toPageBoundary)
	tailBytes := (length - headBytes) % store.PageSize
	wholePages := span{from: (off + headBytes) / store.PageSize, to: (off + length) / store.PageSize}
	return d.change(func(top *layer) error {
		if wholePages.from < wholePages.to {
			top.zero(wholePages)
		}
		if err := d.writeTo(top, zeroPage[:headBytes], off); err != nil {
			return err
		}
		return d.writeTo(top, zeroPage[:tailBytes], off+length-tailBytes)
	})
}
