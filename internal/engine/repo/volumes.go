package repo

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// EmptyVolume stores an empty file system that fills a slot of a disk, and returns a hold on it.
func (r *Repo) EmptyVolume(ctx context.Context) (empty *store.Hold, err error) {
	err = image.WithEmptyVolume(ctx, guestproto.SlotSize, func(path string) error {
		empty, err = r.ImportDisk(ctx, path)
		return err
	})
	if err != nil && empty != nil {
		empty.Release()
	}
	return empty, err
}

// OpenVolume returns the version of a named volume that has a number, or the latest for 0. Its content
// stays whole until the hold is released. If there is no such version, the error is catalog.ErrNotFound.
func (r *Repo) OpenVolume(ctx context.Context, name string, number int64) (catalog.VolumeVersion, *store.Hold, error) {
	version, err := r.findVersion(ctx, name, number)
	for err == nil {
		hold := r.Store.Hold(version.Content)
		heldID := version.ID
		// A collection frees no page that a row names. If the row still has the version, the hold was in time.
		if version, err = r.findVersion(ctx, name, number); err == nil && version.ID == heldID {
			return version, hold, nil
		}
		hold.Release()
	}
	return catalog.VolumeVersion{}, nil, err
}

func (r *Repo) findVersion(ctx context.Context, name string, number int64) (catalog.VolumeVersion, error) {
	v, err := r.Catalog.NamedVolume(ctx, name)
	if err != nil || number == 0 {
		return v.Latest(), err
	}
	for _, version := range v.Versions {
		if version.Number == number {
			return version, nil
		}
	}
	return catalog.VolumeVersion{}, catalog.ErrNotFound
}

// NewVersion is what AddVolumeVersion adds.
type NewVersion struct {
	Name string
	// Content must be durable and held.
	Content store.Volume
	// Keep is how many versions the volume keeps, counting this one.
	Keep int
	// SavedFrom is recorded with the version.
	SavedFrom catalog.VolumeCopy
	// Check is given the volume as it is, which has no versions if it does not exist. Its error refuses
	// the new version, and no host adds another version in between. If it is nil, nothing is refused.
	Check func(catalog.NamedVolume) error
}

// AddVolumeVersion records the next version of a named volume, which it makes if need be, once every
// host can read the version's pages. It returns the volume as it then is.
func (r *Repo) AddVolumeVersion(ctx context.Context, add NewVersion) (result catalog.NamedVolume, err error) {
	bytes, err := r.Store.NonzeroBytes(ctx, add.Content)
	if err != nil {
		return result, err
	}
	if err := r.Flush(ctx); err != nil {
		return result, err
	}
	err = r.Catalog.ChangeNamedVolume(ctx, add.Name, func(v catalog.NamedVolume) (catalog.NamedVolume, error) {
		if add.Check != nil {
			if err := add.Check(v); err != nil {
				return v, err
			}
		}
		v.Versions = append(v.Versions, catalog.VolumeVersion{
			ID:        rand.Text(),
			Number:    v.Latest().Number + 1,
			Content:   add.Content,
			Bytes:     bytes,
			CreatedAt: time.Now().UTC(),
			SavedFrom: add.SavedFrom,
		})
		v.Versions = v.Versions[max(0, len(v.Versions)-add.Keep):]
		result = v
		return v, nil
	})
	// Either an old version was dropped, or the new one was refused.
	r.NoteGarbage()
	return result, err
}

// DropVolume removes a named volume, and leaves its pages to the next collection. It fails with
// catalog.ErrNotFound if there is none.
func (r *Repo) DropVolume(ctx context.Context, name string) error {
	if err := r.Catalog.DeleteNamedVolume(ctx, name); err != nil {
		return err
	}
	_, err := r.sharing.Garbage.SwapBytesAfterCollection(ctx, 0)
	return err
}
