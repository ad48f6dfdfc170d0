package history

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ramet-vm/ramet/internal/machine/slots"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// A view shows the files of each attached volume at the volume's folder, as the guest does.

// openVolumes adds the survey's volumes to the view. It leaves out any that a user has unmounted, or has
// made unreadable.
func (v *view) openVolumes(ctx context.Context, s *survey) error {
	v.volumes = map[string]*ext4.FS{}
	for _, a := range s.attachments {
		if mount, isMounted := v.mounts[a.Path]; !isMounted || mount.InMemory {
			continue
		}
		content, err := slots.Get(s.store, s.disk, a.Slot)
		if err != nil {
			return err
		}
		fs, err := ext4.Open(ctx, s.store, content)
		if errors.Is(err, ext4.ErrUnreadable) {
			continue
		}
		if err != nil {
			return err
		}
		v.volumes[a.Path] = fs.MountedAt(a.Path)
	}
	return nil
}

// fileSystemOf returns the volume that a clean, absolute path is in, or else the root file system.
func (v *view) fileSystemOf(name string) *ext4.FS {
	if fs := v.volumes[innermost(slices.Collect(maps.Keys(v.volumes)), name)]; fs != nil {
		return fs
	}
	return v.disk
}

// innermost returns the longest of some folders that a path is in, or "" if it is in none.
func innermost(folders []string, name string) (found string) {
	for _, folder := range folders {
		if ext4.Under(name, folder) && len(folder) > len(found) {
			found = folder
		}
	}
	return found
}

// regionsWithin splits a path at the volumes of two views. It returns the path itself, and then each folder
// under it at which either view has a volume.
func regionsWithin(older, newer *view, within string) []string {
	regions := []string{within}
	for _, v := range []*view{older, newer} {
		for folder := range v.volumes {
			if ext4.Under(folder, within) {
				regions = append(regions, folder)
			}
		}
	}
	slices.Sort(regions)
	return slices.Compact(regions)
}
