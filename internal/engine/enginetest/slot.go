package enginetest

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/slots"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// A slot of a fake disk holds a table of files, in the same form as the disk's root. An empty ext4
// file system reads as an empty table, since it starts with zeros.

// slotMount is a slot that a fake guest has mounted. The slot's files are then among the guest's.
type slotMount struct {
	Slot int
	Path string
	// Covered has the files that were under Path before the mount, by the rest of their paths.
	Covered map[string]string
}

// takeFilesUnder moves the files under a folder out of a table, and returns them by the rest of their paths.
func takeFilesUnder(files map[string]string, folder string) map[string]string {
	taken := map[string]string{}
	for name, text := range files {
		if strings.HasPrefix(name, folder+"/") {
			taken[name[len(folder):]] = text
			delete(files, name)
		}
	}
	return taken
}

func putFilesUnder(files map[string]string, folder string, added map[string]string) {
	for rest, text := range added {
		files[folder+rest] = text
	}
}

// syncSlots moves the files of each mounted slot from the synced root to that slot.
func (g *guest) syncSlots() {
	// A later mount may lie inside an earlier one.
	for _, m := range slices.Backward(g.Memory.Mounts) {
		g.Slots[m.Slot] = takeFilesUnder(g.Disk, m.Path)
		putFilesUnder(g.Disk, m.Path, m.Covered)
	}
}

// doSlotJob is doJob for the operations on slots.
func (g *guest) doSlotJob(j *guestproto.Job, req *guestproto.Request) (err error) {
	switch req.Op {
	case guestproto.OpMountSlot:
		g.do(func() { err = g.mount(int(req.Slot), req.Path) })
		if err != nil {
			return err
		}
		return j.Send(&guestproto.Entry{Path: req.Path})
	case guestproto.OpUnmountSlot:
		g.do(func() { err = g.unmount(int(req.Slot)) })
		return err
	default:
		g.do(g.sync)
		if err := j.Send(&guestproto.Chunk{}); err != nil {
			return err
		}
		err = j.Flush()
		_, _ = guestproto.Next[*guestproto.End](j)
		return err
	}
}

func (g *guest) mount(slot int, path string) error {
	if _, isFile := g.Memory.Files[path]; isFile {
		return &guestproto.End{Errno: int64(syscall.ENOTDIR), Failure: "not a directory"}
	}
	g.Memory.Mounts = append(g.Memory.Mounts, slotMount{Slot: slot, Path: path, Covered: takeFilesUnder(g.Memory.Files, path)})
	putFilesUnder(g.Memory.Files, path, g.Slots[slot])
	return nil
}

func (g *guest) unmount(slot int) error {
	g.sync()
	var kept []slotMount
	for i, m := range g.Memory.Mounts {
		if m.Slot != slot {
			kept = append(kept, m)
			continue
		}
		for _, later := range g.Memory.Mounts[i+1:] {
			if strings.HasPrefix(later.Path, m.Path+"/") {
				return &guestproto.End{Errno: int64(syscall.EBUSY), Failure: "device or resource busy"}
			}
		}
		takeFilesUnder(g.Memory.Files, m.Path)
		putFilesUnder(g.Memory.Files, m.Path, m.Covered)
	}
	g.Memory.Mounts = kept
	return nil
}

// readSlots returns the files in each slot of a disk that is not empty.
func readSlots(s *store.Store, disk store.Volume) (map[int]map[string]string, error) {
	all := map[int]map[string]string{}
	for slot := range guestproto.Slots {
		content, err := slots.Get(s, disk, slot)
		if err != nil {
			return nil, err
		}
		if content != slots.Empty {
			if all[slot], err = readFiles(s, content); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

func readFiles(s *store.Store, content store.Volume) (files map[string]string, err error) {
	err = readJSON(s, content, &files)
	return files, err
}

// diskImage is a fake guest's disk at one instant, as JSON.
type diskImage struct {
	root  []byte
	slots map[int][]byte
}

// imageOfDisk returns the guest's disk. The caller holds mu.
func (g *guest) imageOfDisk() diskImage {
	image := diskImage{slots: map[int][]byte{}}
	// A table of strings can always be encoded.
	image.root, _ = json.Marshal(g.Disk)
	for slot, files := range g.Slots {
		image.slots[slot], _ = json.Marshal(files)
	}
	return image
}

// write stores the disk, with a root of the given size.
func (d diskImage) write(w *store.Writer, size int64) (store.Volume, error) {
	disk, err := writeJSON(w, size, d.root)
	if err != nil {
		return disk, err
	}
	for slot, files := range d.slots {
		content, err := writeJSON(w, guestproto.SlotSize, files)
		if err != nil {
			return disk, err
		}
		if disk, err = slots.Put(w, disk, slot, content); err != nil {
			return disk, err
		}
	}
	return disk, nil
}

// The methods from here on implement vmhost.VM.

func (m *VM) Attachments() []catalog.Attachment            { return m.attachments }
func (m *VM) SetAttachments(attached []catalog.Attachment) { m.attachments = attached }

func (m *VM) Graft(slot int, content store.Volume) error {
	if err := slots.Check(slot, content); err != nil {
		return err
	}
	files, err := readFiles(m.cfg.Store, content)
	if err != nil {
		return err
	}
	m.guest.change(func() {
		m.guest.Slots[slot] = files
		if content == slots.Empty {
			delete(m.guest.Slots, slot)
		}
	})
	return m.Err()
}

func (m *VM) StoreSlot(ctx context.Context, slot int) (*store.Hold, error) {
	if err := m.link.WithSlotFrozen(ctx, slot, func() error { return m.host.step(OpStore, m.cfg.Hostname) }); err != nil {
		return nil, err
	}
	disk, err := m.StoreDisk()
	if err != nil {
		return nil, err
	}
	defer disk.Release()
	content, err := slots.Get(m.cfg.Store, disk.Volume(), slot)
	if err != nil {
		return nil, err
	}
	return m.cfg.Store.Hold(content), nil
}
