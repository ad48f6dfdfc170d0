package volumes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/slots"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// The functions here that take a VM change it, and its attachments to match. Nothing may commit or
// replace the VM meanwhile. Each returns a message for the commit that is to follow.

// Source is a version that is about to be attached. It must be released.
type Source struct {
	// attachment lacks only its slot.
	attachment catalog.Attachment
	content    *store.Hold
}

// Release lets the version be collected, as far as no machine has it.
func (s Source) Release() { s.content.Release() }

// Open finds the version that a user asks to attach.
func (vs *Volumes) Open(ctx context.Context, want api.VolumeMount) (Source, error) {
	if err := validate.Volume(want.Name); err != nil {
		return Source{}, err
	}
	if err := validate.MountPoint(want.Path); err != nil {
		return Source{}, err
	}
	version, content, err := vs.repo.OpenVolume(ctx, want.Name, want.Version)
	if errors.Is(err, catalog.ErrNotFound) {
		return Source{}, vs.explainMissing(ctx, want)
	}
	attachment := catalog.Attachment{
		ID:        rand.Text(),
		Name:      want.Name,
		VersionID: version.ID,
		Version:   version.Number,
		Path:      path.Clean(want.Path),
	}
	return Source{attachment: attachment, content: content}, err
}

func (vs *Volumes) explainMissing(ctx context.Context, want api.VolumeMount) error {
	v, err := vs.repo.Catalog.NamedVolume(ctx, want.Name)
	if err != nil {
		return fault.OrMissing(err, errMissing(want.Name))
	}
	return api.Errorf(api.CodeNotFound, "the volume %s has no version %d", want.Name, want.Version).
		WithHint("It keeps the versions from %d to %d.", v.Versions[0].Number, v.Latest().Number)
}

// CheckFits says why the sources cannot be attached, in order, to a machine with some attachments.
func CheckFits(attached []catalog.Attachment, sources ...Source) error {
	for _, s := range sources {
		if err := checkFits(attached, s.attachment); err != nil {
			return err
		}
		attached = append(slices.Clip(attached), s.attachment)
	}
	return nil
}

func checkFits(attached []catalog.Attachment, next catalog.Attachment) error {
	if len(attached) >= guestproto.Slots {
		return fault.Invalid("a machine can have at most %d volumes", guestproto.Slots).WithHint("Detach one first.")
	}
	for _, other := range attached {
		if other.Name == next.Name {
			return fault.Invalid("the volume %s is already attached, at %s", other.Name, other.Path).
				WithHint("To attach another version or at another folder, run `ramet volume detach` first.")
		}
		if ext4.Under(other.Path, next.Path) {
			return fault.Invalid("a volume at %s would cover the volume %s at %s", next.Path, other.Name, other.Path).
				WithHint("Choose another folder, or attach the outer volume first.")
		}
	}
	return nil
}

// Attach mounts a version in a machine. If the version is empty, it is given to user.
func Attach(ctx context.Context, m vmhost.VM, source Source, user string) (message string, err error) {
	attached, next := m.Attachments(), source.attachment
	if err := checkFits(attached, next); err != nil {
		return "", err
	}
	for slices.ContainsFunc(attached, func(other catalog.Attachment) bool { return other.Slot == next.Slot }) {
		next.Slot++
	}
	if err := m.Graft(next.Slot, source.content.Volume()); err != nil {
		return "", err
	}
	mounted, err := m.Link().MountSlot(ctx, next.Slot, next.Path, user)
	if err != nil && ctx.Err() != nil {
		// The guest may yet mount the slot, so that stays taken until a detach.
		m.SetAttachments(append(slices.Clip(attached), next))
		return "", err
	}
	if err != nil {
		return "", errors.Join(err, m.Graft(next.Slot, slots.Empty))
	}
	next.Path = mounted
	// A symlink may have led to a folder that would have been refused.
	if err = validate.MountPoint(next.Path); err == nil {
		err = checkFits(attached, next)
	}
	if err != nil {
		return "", errors.Join(err, vacate(ctx, m, next))
	}
	m.SetAttachments(append(slices.Clip(attached), next))
	return fmt.Sprintf("attach %s@%d at %s", next.Name, next.Version, next.Path), nil
}

// vacate unmounts an attachment, and empties its slot.
func vacate(ctx context.Context, m vmhost.VM, a catalog.Attachment) error {
	if err := m.Link().UnmountSlot(ctx, a.Slot, a.Path); err != nil {
		return err
	}
	if err := m.Graft(a.Slot, slots.Empty); err != nil {
		// The slot still has its content, so the volume stays attached.
		_, mountErr := m.Link().MountSlot(ctx, a.Slot, a.Path, "")
		return errors.Join(err, mountErr)
	}
	return nil
}

// IndexOf returns the place of a volume among a machine's attachments, or says that it is not attached.
func IndexOf(attached []catalog.Attachment, name string) (int, error) {
	i := slices.IndexFunc(attached, func(a catalog.Attachment) bool { return a.Name == name })
	if i < 0 {
		return 0, api.Errorf(api.CodeNotFound, "the branch has no volume named %.200q", name).
			WithHint("`ramet show BRANCH` lists its volumes.")
	}
	return i, nil
}

// Detach takes a volume out of a machine, with all that the machine wrote to it.
func Detach(ctx context.Context, m vmhost.VM, name string) (message string, err error) {
	attached := m.Attachments()
	i, err := IndexOf(attached, name)
	if err != nil {
		return "", err
	}
	if err := vacate(ctx, m, attached[i]); err != nil {
		return "", err
	}
	m.SetAttachments(slices.Concat(attached[:i], attached[i+1:]))
	return fmt.Sprintf("detach %s from %s", name, attached[i].Path), nil
}

// Save makes the copy of a volume in a branch's machine the volume's next version. Without force, the copy
// must have started as the latest version, or have been saved as that.
func (vs *Volumes) Save(ctx context.Context, branchID string, m vmhost.VM, name string, force bool) (message string, err error) {
	attached := slices.Clone(m.Attachments())
	i, err := IndexOf(attached, name)
	if err != nil {
		return "", err
	}
	own := &attached[i]
	if own.Refused {
		// The version would lack what was written to the folder, and other machines might fail to mount it too.
		return "", api.Errorf(api.CodeFileFailed, "the volume %s is not mounted, since the machine's last boot could not mount it", name).
			WithHint("Remove what is in the way at %s and reboot, or detach the volume and attach it again.", own.Path)
	}
	content, err := m.StoreSlot(ctx, own.Slot)
	if err != nil {
		return "", err
	}
	defer content.Release()
	thisCopy := catalog.VolumeCopy{Branch: branchID, AttachmentID: own.ID}
	next := repo.NewVersion{Name: name, Content: content.Volume(), Keep: KeptVersions, SavedFrom: thisCopy}
	if !force {
		next.Check = func(current catalog.NamedVolume) error { return checkIsLatest(*own, thisCopy, current) }
	}
	saved, err := vs.repo.AddVolumeVersion(ctx, next)
	if err != nil {
		return "", err
	}
	own.VersionID = saved.Latest().ID
	own.Version = saved.Latest().Number
	m.SetAttachments(attached)
	return fmt.Sprintf("save %s@%d", name, own.Version), nil
}

// checkIsLatest says why a save of a machine's copy would replace something that the copy never had.
func checkIsLatest(own catalog.Attachment, thisCopy catalog.VolumeCopy, current catalog.NamedVolume) error {
	latest := current.Latest()
	hasItsNumber := func(v catalog.VolumeVersion) bool { return v.Number == own.Version && v.ID != own.VersionID }
	switch {
	case len(current.Versions) == 0:
		return errMissing(own.Name).WithHint("It was removed, or the machine was imported. `ramet volume save --force` makes it from this copy.")
	case latest.ID == own.VersionID:
		return nil
	case latest.SavedFrom == thisCopy:
		// The attachment does not know of its own save, since the commit after that save was lost.
		return nil
	case latest.Number < own.Version || slices.ContainsFunc(current.Versions, hasItsNumber):
		return api.Errorf(api.CodeVolumeChanged, "the volume that is now named %s is not the one that this machine has a copy of", own.Name).
			WithHint("It was made anew, or the machine was imported. `ramet volume save --force` makes this copy its next version all the same.")
	}
	return api.Errorf(api.CodeVolumeChanged, "the volume %s is at version %d, and this machine's copy comes from version %d",
		own.Name, latest.Number, own.Version).
		WithHint("Attach the latest version and make the change again, or replace it with `ramet volume save --force`.")
}
