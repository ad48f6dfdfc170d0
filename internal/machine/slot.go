package machine

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/slots"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// This file fills and reads the slots of a live machine's disk. guestlink.Session mounts them.

var errOldAgent = api.Errorf(api.CodeIncompatibleCommit, "the machine was booted by a release that had no volumes").
	WithHint("`ramet fork --cold` boots a copy that can have them.")

// Graft makes content, which must be durable and held, the content of a slot. It copies nothing.
// slots.Empty clears the slot. The machine must be running, and must not have the slot mounted.
func (m *Machine) Graft(slot int, content store.Volume) error {
	if err := slots.Check(slot, content); err != nil {
		return err
	}
	if err := m.addSlots(); err != nil {
		return err
	}
	return m.disk.Replace(guestproto.SlotOffset(slot), guestproto.SlotSize, func(w *store.Writer, disk store.Volume) (store.Volume, error) {
		return slots.Put(w, disk, slot, content)
	})
}

// addSlots lengthens the disk so that it has slots, unless it has them.
func (m *Machine) addSlots() error {
	m.storing.Lock()
	defer m.storing.Unlock()
	if m.last.Fingerprint.Protocol < guestproto.SlotsVersion {
		return errOldAgent
	}
	if m.disk.Size() == guestproto.SlottedDiskSize {
		return nil
	}
	return m.growHardware(m.last.Shape, guestproto.SlottedDiskSize)
}

// StoreSlot makes a slot's file system durable as it is now, with all that was written to it and
// without what was deleted. It returns a hold that the caller must release. The guest's writes to the
// slot wait meanwhile.
func (m *Machine) StoreSlot(ctx context.Context, slot int) (*store.Hold, error) {
	var disk *store.Hold
	err := m.Link.WithSlotFrozen(ctx, slot, func() (err error) {
		disk, err = m.StoreDisk()
		return err
	})
	if disk != nil {
		defer disk.Release()
	}
	if err != nil {
		return nil, err
	}
	content, err := slots.Get(m.store, disk.Volume(), slot)
	if err != nil {
		return nil, err
	}
	w := m.store.NewWriter()
	defer w.Close()
	trimmed, err := withoutFreeBlocks(ctx, m.store, w, content)
	if err != nil {
		return nil, err
	}
	if err := w.Sync(); err != nil {
		return nil, err
	}
	return m.store.Hold(trimmed), nil
}

// withoutFreeBlocks returns a file system with zeros in place of what deleted files have left. One that
// a guest has made unreadable is returned as it is.
func withoutFreeBlocks(ctx context.Context, s *store.Store, w *store.Writer, content store.Volume) (store.Volume, error) {
	editor := w.Edit(content)
	fs, err := ext4.Open(ctx, s, content)
	if err == nil {
		err = fs.EachFreeRun(editor.Zero)
	}
	if errors.Is(err, ext4.ErrUnreadable) {
		return content, nil
	}
	if err != nil {
		return store.Volume{}, err
	}
	return editor.Finish()
}

// Attachments returns the volumes that the machine's next commit will say are attached.
func (m *Machine) Attachments() []catalog.Attachment { return m.last.Attachments }

// SetAttachments replaces the result of Attachments. Commits share the slice, so it must not change.
func (m *Machine) SetAttachments(attached []catalog.Attachment) {
	m.storing.Lock()
	defer m.storing.Unlock()
	m.last.Attachments = attached
}
