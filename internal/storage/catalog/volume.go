package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

// NamedVolume is a file system that an org keeps under a name, with its latest versions.
type NamedVolume struct {
	Name string `json:"name"`
	// Versions has the oldest first, and is never empty in a row.
	Versions []VolumeVersion `json:"versions"`
}

// VolumeVersion is one state of a NamedVolume.
type VolumeVersion struct {
	// ID is random. Unlike a name and a number, it is never that of a version of a volume that was
	// removed, or is in another home.
	ID     string `json:"id"`
	Number int64  `json:"number"`
	// Content fills one slot of a disk, and Bytes is how much of it is not zeros.
	Content   store.Volume `json:"content"`
	Bytes     int64        `json:"bytes"`
	CreatedAt time.Time    `json:"created_at"`
	// SavedFrom is the copy that was saved as this version. It is zero if no user's save made the version.
	SavedFrom VolumeCopy `json:"saved_from,omitzero"`
}

// VolumeCopy names one branch's copy of a volume, from its attachment to its detachment.
type VolumeCopy struct {
	Branch       string `json:"branch"`
	AttachmentID string `json:"attachment_id"`
}

// IsInternal reports whether Ramet keeps v for itself. The name of such a volume has a slash.
func (v NamedVolume) IsInternal() bool { return strings.Contains(v.Name, "/") }

// Latest returns the newest version, or the zero version for the zero NamedVolume.
func (v NamedVolume) Latest() VolumeVersion {
	if len(v.Versions) == 0 {
		return VolumeVersion{}
	}
	return v.Versions[len(v.Versions)-1]
}

// Volumes returns all that v keeps in the page store.
func (v NamedVolume) Volumes() (contents []store.Volume) {
	for _, version := range v.Versions {
		contents = append(contents, version.Content)
	}
	return contents
}

// Attachment is a named volume in one slot of a machine's disk. The disk has all of the volume's
// content, so the machine needs nothing of the volume's own row.
type Attachment struct {
	// ID is random, and new each time that a volume is attached. A fork keeps it.
	ID   string `json:"id"`
	Name string `json:"name"`
	// VersionID and Version are the ID and the Number of what the slot started as, or was last saved as.
	VersionID string `json:"version_id"`
	Version   int64  `json:"version"`
	Slot      int    `json:"slot"`
	// Path is the folder at which the guest has the slot mounted. It has no symlinks.
	Path string `json:"path"`
	// Refused says that the guest did not mount the slot at its last boot.
	Refused bool `json:"refused,omitempty"`
}

// namedVolumes are rows of settings. No host keeps them in memory, so a change does not bump the
// org's revision.
const namedVolumes Setting[NamedVolume] = "volume"

// NamedVolumes returns the org's volumes, sorted by name.
func (o *Org) NamedVolumes(ctx context.Context) ([]NamedVolume, error) {
	return namedVolumes.All(ctx, o)
}

// NamedVolumeNames returns the sorted names of the org's volumes, including those whose rows are damaged.
func (o *Org) NamedVolumeNames(ctx context.Context) ([]string, error) {
	names, err := queryAll(o.reader(ctx), scanValue[string], `SELECT name FROM settings WHERE org = $1 AND kind = $2`, o.ID, string(namedVolumes))
	slices.Sort(names)
	return names, err
}

// countUsersVolumes leaves out the volumes for which IsInternal is true.
func (o *Org) countUsersVolumes(q querier) (int, error) {
	const query = `SELECT COUNT(*) FROM settings WHERE org = $1 AND kind = $2 AND name NOT LIKE '%/%'`
	return queryOne(q, scanValue[int], query, o.ID, string(namedVolumes))
}

// NamedVolume returns the volume with a name, or fails with ErrNotFound.
func (o *Org) NamedVolume(ctx context.Context, name string) (NamedVolume, error) {
	return namedVolumes.get(o.reader(ctx), o, name)
}

// ChangeNamedVolume replaces the volume with a name by what change returns, unless that fails. change
// gets a volume without versions if there is none. No other host changes the volume meanwhile.
// change may be called more than once.
func (o *Org) ChangeNamedVolume(ctx context.Context, name string, change func(NamedVolume) (NamedVolume, error)) error {
	return o.writeExclusive(ctx, func(q querier) error {
		v, err := namedVolumes.get(q, o, name)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		v.Name = name
		if v, err = change(v); err != nil {
			return err
		}
		return namedVolumes.insert(q, o, name, v, replaceExisting)
	})
}

// DeleteNamedVolume deletes a volume with all its versions, or fails with ErrNotFound.
func (o *Org) DeleteNamedVolume(ctx context.Context, name string) error {
	return o.writeExclusive(ctx, func(q querier) error { return namedVolumes.delete(q, o, name) })
}
