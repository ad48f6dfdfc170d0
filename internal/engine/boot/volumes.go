package boot

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/slots"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// A guest's agent grows the root file system over the whole disk that it boots from. A machine therefore
// boots from its root alone, and then gets its volumes back as it first got them.

// slotModule is the kernel's module that mounts slots.
const slotModule = "loop"

// modulesFor returns the modules that a machine's volumes need. They come with the kernel, since the
// disk may have only those of another kernel.
func modulesFor(attached []catalog.Attachment) []string {
	if len(attached) == 0 {
		return nil
	}
	return []string{slotModule}
}

// rootDisk returns a hold on a disk without its slots, in the size of a shape that its root fits in.
func (b *Booter) rootDisk(disk store.Volume, shape api.Shape) (*store.Hold, error) {
	if disk.Size == shape.DiskBytes {
		return b.repo.Store.Hold(disk), nil
	}
	return b.repo.WriteVolume(func(w *store.Writer) (store.Volume, error) {
		root, err := slots.Root(w, disk, shape)
		if err != nil {
			return root, err
		}
		if err := sizing.CheckDiskFits(root.Size, shape); err != nil {
			return root, err
		}
		return w.Grow(root, shape.DiskBytes)
	})
}

// refillSlots gives a machine that has booted from a disk's root the volumes of that disk, unmounted.
func (b *Booter) refillSlots(m vmhost.VM, disk store.Volume, attached []catalog.Attachment) error {
	for _, a := range attached {
		content, err := slots.Get(b.repo.Store, disk, a.Slot)
		if err != nil {
			return err
		}
		if err := m.Graft(a.Slot, content); err != nil {
			return err
		}
	}
	m.SetAttachments(attached)
	return nil
}

// Unmounted has a message for each volume that a guest refused to mount as it booted. Such a machine's
// service is not started, since it would take the bare folder for its data.
type Unmounted []string

// Summary returns one line for the user of a machine, which may have a service that the boot was to start.
func (u Unmounted) Summary(hasService bool) string {
	summary := strings.Join(u, "; ")
	if hasService {
		summary += "; so the service was not started"
	}
	return summary
}

// mountVolumes mounts those of a machine's volumes that pick accepts. If the guest refuses one, as it
// does a file system that a user has ruined, the machine goes on without it: its user may need the
// machine to mend that, and the slot keeps its content.
func mountVolumes(ctx context.Context, m vmhost.VM, pick func(catalog.Attachment) bool) (unmounted Unmounted, err error) {
	attached := slices.Clone(m.Attachments())
	for i, a := range attached {
		if !pick(a) {
			continue
		}
		_, err := m.Link().MountSlot(ctx, a.Slot, a.Path, "")
		switch code := api.CodeOf(err); {
		case code == api.CodeFileFailed || code == api.CodeNotFound:
			unmounted = append(unmounted, fmt.Sprintf("the volume %s is not mounted at %s: %v", a.Name, a.Path, err))
		case err != nil:
			return nil, err
		}
		attached[i].Refused = err != nil
	}
	m.SetAttachments(attached)
	return unmounted, nil
}

// isUnderInitsTmpfs reports whether a volume's folder is one that an init covers or empties as it starts.
func isUnderInitsTmpfs(a catalog.Attachment) bool {
	return ext4.Under(a.Path, "/tmp") || ext4.Under(a.Path, "/run")
}

// WithBareMachine calls use with a throwaway machine that has only an agent and an empty disk, and can
// mount slots. The machine counts against a budget.
func (t *Templates) WithBareMachine(ctx context.Context, budget *admission.Budget, use func(vmhost.VM) error) error {
	task, err := t.preparation.begin(ctx, image.DefaultName)
	if err != nil {
		return err
	}
	kernel := task.images.kernel()
	task.end()
	shape, err := smallestShape()
	if err != nil {
		return err
	}
	seats, err := budget.Reserve(ctx, shape, 1)
	if err != nil {
		return err
	}
	defer seats[0].Release()
	empty, err := t.booter.EmptyDisk(ctx)
	if err != nil {
		return err
	}
	defer empty.Release()
	root, err := t.booter.rootDisk(empty.Volume(), shape)
	if err != nil {
		return err
	}
	defer root.Release()
	cfg, err := t.booter.bootConfig(kernel, shape, root.Volume(), slotModule)
	if err != nil {
		return err
	}
	return t.booter.runAside(ctx, cfg, func(m vmhost.VM) error {
		seats[0].Occupy(m.Pin)
		return use(m)
	}, nil)
}
