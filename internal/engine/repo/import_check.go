package repo

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/slots"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// An export may come from anywhere. This file refuses commits that no daemon could have made.

// maxStateBytes bounds the volumes of a commit that are read into memory whole.
const maxStateBytes = 64 << 20

func checkImported(c bundle.Commit) error {
	var wrong string
	switch {
	case !catalog.CommitID.IsValid(c.ID) || c.ExecID != "" && !catalog.ExecID.IsValid(c.ExecID):
		wrong = "id"
	case validate.Name(string(c.Kind)) != nil || slices.ContainsFunc(c.Tags, func(tag string) bool { return validate.Tag(tag) != nil }):
		wrong = "kind or tag"
	case validate.Metadata(c.Metadata) != nil:
		wrong = "piece of metadata"
	case !arePossible(c.Attachments):
		wrong = "volume"
	case c.Expired:
		// An expired commit has no machine to check.
		return nil
	case !hasPossibleShape(c.Machine):
		wrong = "shape"
	case !hasPossibleSizes(c):
		wrong = "size"
	default:
		return nil
	}
	return fmt.Errorf("%w: commit %.40q has an impossible %s", bundle.ErrMalformed, c.ID, wrong)
}

func arePossible(attached []catalog.Attachment) bool {
	for i, a := range attached {
		clashes := func(other catalog.Attachment) bool { return other.Slot == a.Slot || other.Name == a.Name }
		isValid := validate.Volume(a.Name) == nil && validate.MountPoint(a.Path) == nil && path.Clean(a.Path) == a.Path
		if !isValid || slots.Check(a.Slot, slots.Empty) != nil || slices.ContainsFunc(attached[:i], clashes) {
			return false
		}
	}
	return true
}

// memoryCeiling returns the most memory that a shape can have. Growth is rounded up, even past the
// ceiling that the shape states.
func memoryCeiling(shape api.Shape) int64 { return max(shape.MaxMemoryBytes, shape.MemoryBytes) }

func hasPossibleShape(m catalog.Machine) bool {
	shape := m.Shape
	shape.MaxMemoryBytes = memoryCeiling(shape)
	if complete, err := sizing.Complete(shape); err != nil || complete != shape {
		return false
	}
	bootMemory, _ := vm.MemoryLayout(m.Shape, m.Added)
	isImpossibleAddition := func(bytes int64) bool { return bytes <= 0 || bytes > sizing.MaxMemory || bytes%vm.MemoryStep != 0 }
	return bootMemory >= sizing.MinMemory && len(m.Added) <= vm.MemorySlots && !slices.ContainsFunc(m.Added, isImpossibleAddition)
}

func hasPossibleSizes(c bundle.Commit) bool {
	leastMemory := c.Shape.MemoryBytes
	if c.DiskOnly() {
		leastMemory = 0
	}
	memory := c.Memory.Size
	return memory >= leastMemory && memory <= memoryCeiling(c.Shape)+vm.MemoryStep && memory%store.PageSize == 0 &&
		(slots.Has(c.Disk) || c.Disk.Size == c.Shape.DiskBytes && len(c.Attachments) == 0) &&
		max(c.Devices.Size, c.Link.Size, c.Network.Size, c.Screen.Size) <= maxStateBytes
}

// checkImportedLink reads a commit's link to its guest, so the commit's pages must be stored by now.
func (r *Repo) checkImportedLink(c bundle.Commit) error {
	if c.Expired {
		return nil
	}
	link, err := r.LinkOf(c.Machine)
	isImpossible := func(command *guestlink.Command) bool { return command == nil || !catalog.ExecID.IsValid(command.ID) }
	if errors.Is(err, seal.ErrDamaged) || slices.ContainsFunc(link.Commands, isImpossible) {
		return fmt.Errorf("%w: commit %s has an impossible link to its guest", bundle.ErrMalformed, c.ID)
	}
	return err
}
