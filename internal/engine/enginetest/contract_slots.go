package enginetest

import (
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/slots"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

func (c Contract) slots(t *testing.T) {
	ctx := t.Context()
	empty := c.write(t, func(w *store.Writer) (v store.Volume, err error) {
		err = image.WithEmptyVolume(ctx, guestproto.SlotSize, func(path string) error {
			v, err = w.Import(ctx, path)
			return err
		})
		return v, err
	})
	source := c.load(t, c.Booted)
	source.mount(0, empty, "/v")
	source.sh("echo saved > /v/f; echo root > /f")
	saved, err := source.StoreSlot(ctx, 0)
	Must(t, err)
	defer saved.Release()
	source.sh("echo later > /v/f; sync")
	committed := source.commit()

	fork := c.load(t, committed)
	Equal(t, "the slot in a fork", fork.sh("cat /v/f"), "later")
	larger := committed.Shape
	larger.DiskBytes += 1 << 30
	Must(t, fork.Grow(ctx, larger))
	fork.mount(guestproto.Slots-1, saved.Volume(), "/v/inner")
	Equal(t, "two slots, after a resize", fork.sh("cat /v/f; cat /v/inner/f"), "later\nsaved")
	WantCode(t, "unmounting a slot that is in use", fork.Link().UnmountSlot(ctx, 0, "/v"), api.CodeFileFailed)
	Must(t, fork.Link().UnmountSlot(ctx, guestproto.Slots-1, "/v/inner"))
	Must(t, fork.Link().UnmountSlot(ctx, 0, "/v"))

	// No cache may show what the slot held before. The root of a running machine has a journal to replay.
	root := c.write(t, func(w *store.Writer) (store.Volume, error) { return slots.Root(w, committed.Disk, committed.Shape) })
	Equal(t, "the size of the root alone", root.Size, committed.Shape.DiskBytes)
	fork.mount(0, root, "/other")
	Equal(t, "another machine's root in a slot", fork.sh("cat /other/f"), "root")
	Must(t, fork.Link().UnmountSlot(ctx, 0, "/other"))
	Must(t, fork.Graft(0, slots.Empty))
	cleared, err := slots.Get(c.Store, fork.commit().Disk, 0)
	Must(t, err)
	Equal(t, "a slot that was cleared", cleared, slots.Empty)
}

// write returns a durable volume. No collection runs during the contract, so it needs no hold.
func (c Contract) write(t *testing.T, write func(*store.Writer) (store.Volume, error)) store.Volume {
	t.Helper()
	w := c.Store.NewWriter()
	defer w.Close()
	v, err := write(w)
	Must(t, err)
	Must(t, w.Sync())
	return v
}

// mount puts content in a slot, and mounts it.
func (m *testVM) mount(slot int, content store.Volume, path string) {
	m.t.Helper()
	Must(m.t, m.Graft(slot, content))
	_, err := m.Link().MountSlot(m.t.Context(), slot, path, "")
	Must(m.t, err)
}
