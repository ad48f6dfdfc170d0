package pagefs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

const spillRetryPause = 250 * time.Millisecond

var errClosed = errors.New("the disk is closed")

// Cut stores a disk as it was at one instant, while writes go on. The steps are
// Seal, Write and Keep. A Cut that ends before Keep loses nothing: the next one
// covers its writes too.
type Cut struct {
	disk   *Disk
	sealed []*layer
	volume store.Volume
}

// StartCut waits for the Cut before it to end. The caller may not have a
// store.Writer open yet. Closing the disk waits for End.
func (d *Disk) StartCut() *Cut {
	d.turn <- struct{}{}
	return &Cut{disk: d}
}

// End must follow StartCut.
func (c *Cut) End() { <-c.disk.turn }

// Spilled returns the bytes stored for the disk since the last Cut that was kept.
func (d *Disk) Spilled() int64 { return d.spilled.Load() }

// Seal marks the instant.
func (c *Cut) Seal() {
	d := c.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if top := d.layers[len(d.layers)-1]; len(top.pages)+len(top.zeros) > 0 {
		d.layers = append(d.layers, newLayer())
	}
	c.sealed = d.layers[:len(d.layers)-1]
}

// Write returns the disk as it was at Seal.
func (c *Cut) Write(w *store.Writer) (_ store.Volume, err error) {
	if c.disk.closed {
		return store.Volume{}, errClosed
	}
	base, err := w.Grow(c.disk.hold.Volume(), c.disk.file.size.Load())
	if err != nil {
		return store.Volume{}, err
	}
	e := w.Edit(base)
	for _, l := range c.sealed {
		if err := l.apply(e); err != nil {
			return store.Volume{}, err
		}
	}
	c.volume, err = e.Finish()
	return c.volume, err
}

// Amend may follow Keep, and be followed by another. It changes the disk as it was
// at Seal, so all that was written since lies over the change.
func (c *Cut) Amend(w *store.Writer, change func(*store.Editor) error) (err error) {
	e := w.Edit(c.volume)
	if err = change(e); err == nil {
		c.volume, err = e.Finish()
	}
	return err
}

// Keep frees the sealed writes. Write's Writer must be synced, and still open.
func (c *Cut) Keep() {
	d := c.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range c.sealed {
		for _, page := range l.pages {
			freePages.Put((*[store.PageSize]byte)(page))
		}
	}
	d.hold.Move(c.volume)
	d.base, d.layers, c.sealed = c.volume, slices.Clone(d.layers[len(c.sealed):]), nil
	d.spilled.Store(0)
	d.room.Broadcast()
}

func (d *Disk) spillWhenAsked(open context.Context) {
	for asked, retry := d.spill, (<-chan time.Time)(nil); ; {
		select {
		case <-open.Done():
			return
		case <-asked:
		case <-retry:
		}
		// A commit will meet the same error, and has someone to tell.
		if asked, retry = d.spill, nil; d.spillOnce() != nil {
			asked, retry = nil, time.After(spillRetryPause)
		}
	}
}

func (d *Disk) spillOnce() error {
	cut := d.StartCut()
	defer cut.End()
	d.mu.RLock()
	full := d.weight() >= spillPages
	d.mu.RUnlock()
	if !full {
		return nil
	}
	return cut.spill()
}

// spill moves the overlay to the store, for no commit.
func (c *Cut) spill() error {
	d := c.disk
	c.Seal()
	w := d.store.NewWriter()
	defer w.Close()
	if _, err := c.Write(w); err != nil {
		return err
	}
	if err := w.Sync(); err != nil {
		return err
	}
	spilled := d.Spilled() + w.Stored()
	c.Keep()
	d.spilled.Store(spilled)
	return nil
}
