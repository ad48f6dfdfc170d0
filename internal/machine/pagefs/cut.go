package pagefs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

// spillRetryPause is the wait after a failed spill.
const spillRetryPause = 250 * time.Millisecond

var errClosed = errors.New("the disk is closed")

// Cut stores a disk as it was at one instant, while the guest goes on writing to it. Call Seal,
// Write and Keep in that order, and always End. A Cut that ends without Keep loses nothing, because
// the next Cut includes its writes.
type Cut struct {
	disk *Disk
	// sealed are the disk's oldest layers, which hold the writes from before Seal.
	sealed []*layer
	// volume is the result of Write or Amend.
	volume store.Volume
}

// StartCut waits until the disk has no other Cut, and starts one. The caller must not have a
// store.Writer open yet, since a Cut comes before a Writer in the order of locks. Closing the disk
// waits for End.
func (d *Disk) StartCut() *Cut {
	d.cutLock <- struct{}{}
	return &Cut{disk: d}
}

// End lets the next Cut start. It must be called exactly once.
func (c *Cut) End() { <-c.disk.cutLock }

// Seal marks the Cut's instant. Later writes go to a new layer, which is not part of the Cut.
func (c *Cut) Seal() {
	d := c.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.topLayer().empty() {
		d.layers = append(d.layers, newLayer())
	}
	c.sealed = d.layers[:len(d.layers)-1]
}

// Write stores the disk as it was at Seal, and returns its volume. The volume is durable once the
// caller has synced w.
func (c *Cut) Write(w *store.Writer) (_ store.Volume, err error) {
	if c.disk.closed {
		return store.Volume{}, errClosed
	}
	base, err := w.Grow(c.disk.hold.Volume(), c.disk.file.size.Load())
	if err != nil {
		return store.Volume{}, err
	}
	editor := w.Edit(base)
	for _, l := range c.sealed {
		if err := l.apply(editor); err != nil {
			return store.Volume{}, err
		}
	}
	c.volume, err = editor.Finish()
	return c.volume, err
}

// Amend changes the disk as it was at Seal, so every write since then lies over the change. Call it
// after Keep, and then call Keep again.
func (c *Cut) Amend(w *store.Writer, change func(*store.Editor) error) (err error) {
	editor := w.Edit(c.volume)
	if err := change(editor); err != nil {
		return err
	}
	c.volume, err = editor.Finish()
	return err
}

// Keep makes the stored volume the disk's base, and frees the sealed layers. The Writer that stored
// the volume must have been synced, and must still be open.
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
	d.base = c.volume
	d.layers = slices.Clone(d.layers[len(c.sealed):])
	c.sealed = nil
	d.spilled.Store(0)
	d.room.Broadcast()
}

// Spilled returns the bytes that spills have stored since a caller last kept a Cut. A spill is the
// disk's own Cut, which it makes when its overlay has grown large.
func (d *Disk) Spilled() int64 { return d.spilled.Load() }

// spillWhenAsked spills the overlay whenever a write finds it full, until ctx ends.
func (d *Disk) spillWhenAsked(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.spillWanted:
		}
		// A failure is not reported, only retried. A commit will meet the same failure, and has a
		// caller to tell.
		for d.spillOnce() != nil {
			select {
			case <-ctx.Done():
				return
			case <-time.After(spillRetryPause):
			}
		}
	}
}

// spillOnce spills the overlay, unless a commit has emptied it meanwhile.
func (d *Disk) spillOnce() error {
	cut := d.StartCut()
	defer cut.End()
	d.mu.RLock()
	full := d.pagesUsed() >= spillPages
	d.mu.RUnlock()
	if !full {
		return nil
	}
	return cut.spill(nil)
}

// Store spills the overlay now, and returns a hold on the disk as it then is.
func (d *Disk) Store() (*store.Hold, error) {
	cut := d.StartCut()
	defer cut.End()
	if err := cut.spill(nil); err != nil {
		return nil, err
	}
	return d.store.Hold(cut.volume), nil
}

// Rewrite returns a stored disk with some change.
type Rewrite func(w *store.Writer, disk store.Volume) (store.Volume, error)

// Replace changes a range of the disk that the guest is not using. rewrite must change nothing else.
func (d *Disk) Replace(off, length int64, rewrite Rewrite) error {
	cut := d.StartCut()
	defer cut.End()
	if err := cut.spill(rewrite); err != nil {
		return err
	}
	return d.dropCache(off, length)
}

// spill moves the overlay to the store, without making a commit. It then applies rewrite, unless that is nil.
func (c *Cut) spill(rewrite Rewrite) error {
	d := c.disk
	c.Seal()
	w := d.store.NewWriter()
	defer w.Close()
	stored, err := c.Write(w)
	if err == nil && rewrite != nil {
		c.volume, err = rewrite(w, stored)
	}
	if err != nil {
		return err
	}
	if err := w.Sync(); err != nil {
		return err
	}
	// Keep resets the count, but these bytes are still to be reported with the next commit.
	spilled := d.Spilled() + w.Stored()
	c.Keep()
	d.spilled.Store(spilled)
	return nil
}
