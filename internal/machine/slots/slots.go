// Package slots takes a stored disk apart and puts it together. A machine has one disk. It starts
// with the root file system, and once a volume was attached it also has the slots that guestproto
// describes. No function here reads or stores a page, so none takes longer for a larger disk.
package slots

import (
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Empty is the content of a slot that holds nothing.
var Empty = store.Volume{Size: guestproto.SlotSize}

// Has reports whether a disk has slots.
func Has(disk store.Volume) bool { return disk.Size == guestproto.SlottedDiskSize }

// Get returns the content of one slot, which is safe from collection for as long as the disk is.
func Get(s *store.Store, disk store.Volume, slot int) (store.Volume, error) {
	if !Has(disk) {
		return Empty, nil
	}
	return s.Part(disk, guestproto.SlotOffset(slot), guestproto.SlotSize)
}

// Put returns a disk that has content in one slot. It gives the disk slots if it has none, and pads
// the content with zeros.
func Put(w *store.Writer, disk store.Volume, slot int, content store.Volume) (store.Volume, error) {
	if err := Check(slot, content); err != nil {
		return store.Volume{}, err
	}
	disk, err := w.Grow(disk, guestproto.SlottedDiskSize)
	if err != nil {
		return store.Volume{}, err
	}
	if content, err = w.Grow(content, guestproto.SlotSize); err != nil {
		return store.Volume{}, err
	}
	e := w.Edit(disk)
	if err := e.Graft(guestproto.SlotOffset(slot), content); err != nil {
		return store.Volume{}, err
	}
	return e.Finish()
}

// Check says why content cannot be put in a slot.
func Check(slot int, content store.Volume) error {
	if slot < 0 || slot >= guestproto.Slots {
		return fmt.Errorf("a disk has no slot %d", slot)
	}
	if content.Size > guestproto.SlotSize {
		return fmt.Errorf("%d bytes do not fit a slot of %d", content.Size, int64(guestproto.SlotSize))
	}
	return nil
}

// Root returns the disk of a machine of a shape, without its slots.
func Root(w *store.Writer, disk store.Volume, shape api.Shape) (store.Volume, error) {
	if !Has(disk) {
		return disk, nil
	}
	return w.Truncate(disk, shape.DiskBytes)
}
