// Package volumes keeps an org's named volumes, and attaches them to machines.
//
// A volume's version is an ext4 file system in the page store. A machine gets it in a slot of its one
// disk, as package slots describes. From then on it is a part of that disk, so commits, forks and
// exports need to know nothing of volumes.
//
// Volumes, in this file, serves the calls that need no branch. attach.go changes a live machine, and
// leaves the commit to its caller.
package volumes

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// KeptVersions is how many of its latest versions a volume keeps.
const KeptVersions = 10

// Volumes is an org's named volumes. It has no state of its own, and is safe for concurrent use.
type Volumes struct {
	repo      *repo.Repo
	budget    *admission.Budget
	templates *boot.Templates
}

// New returns the Volumes of a Repo.
func New(r *repo.Repo, budget *admission.Budget, templates *boot.Templates) *Volumes {
	return &Volumes{repo: r, budget: budget, templates: templates}
}

func describe(v catalog.NamedVolume) api.Volume {
	view := api.Volume{Name: v.Name, Version: v.Latest().Number}
	for _, version := range v.Versions {
		view.Versions = append(view.Versions, api.VolumeVersion{Version: version.Number, Bytes: version.Bytes, CreatedAt: version.CreatedAt})
	}
	return view
}

func errMissing(name string) *api.Error {
	return api.Errorf(api.CodeNotFound, "no volume is named %q", name).WithHint("`ramet volume ls` lists them.")
}

// List lists the users' volumes.
func (vs *Volumes) List(ctx context.Context) ([]api.Volume, error) {
	all, err := vs.repo.Catalog.NamedVolumes(ctx)
	views := []api.Volume{}
	for _, v := range all {
		if !v.IsInternal() {
			views = append(views, describe(v))
		}
	}
	return views, err
}

// Remove removes a volume with all its versions. The machines and commits that have it attached stay whole.
func (vs *Volumes) Remove(ctx context.Context, name string) error {
	if err := validate.Volume(name); err != nil {
		return err
	}
	return fault.OrMissing(vs.repo.DropVolume(ctx, name), errMissing(name))
}

// Create makes a volume with the files of a tar file, or an empty volume if tarFile has no bytes.
// Without keepOwners, the files belong to root.
func (vs *Volumes) Create(ctx context.Context, name string, tarFile io.Reader, keepOwners bool) (api.Volume, error) {
	if err := validate.Volume(name); err != nil {
		return api.Volume{}, err
	}
	// A name that is taken is refused now, and not only after a long upload.
	existing, err := vs.repo.Catalog.NamedVolume(ctx, name)
	if fault.IgnoreMissing(err) != nil {
		return api.Volume{}, err
	}
	if err := checkIsNew(existing); err != nil {
		return api.Volume{}, err
	}
	if err := vs.budget.CheckStorage(); err != nil {
		return api.Volume{}, err
	}
	content, err := vs.storeFiles(ctx, tarFile, keepOwners)
	if err != nil {
		vs.repo.NoteGarbage()
		return api.Volume{}, err
	}
	defer content.Release()
	made, err := vs.repo.AddVolumeVersion(ctx, repo.NewVersion{Name: name, Content: content.Volume(), Keep: KeptVersions, Check: checkIsNew})
	return describe(made), err
}

func checkIsNew(existing catalog.NamedVolume) error {
	if len(existing.Versions) > 0 {
		return api.Errorf(api.CodeNameTaken, "a volume is already named %q", existing.Name).
			WithHint("To change its files, attach it, write to it, and run `ramet volume save`. `ramet volume rm` frees the name.")
	}
	return nil
}

// storeFiles returns a file system with the files of a tar file. A throwaway machine writes them, which
// takes no root on the host, and keeps a hostile archive inside a VM.
func (vs *Volumes) storeFiles(ctx context.Context, tarFile io.Reader, keepOwners bool) (filled *store.Hold, err error) {
	upload := bufio.NewReader(&checkedReader{from: tarFile, check: vs.budget.CheckStorage})
	_, err = upload.Peek(1)
	if errors.Is(err, io.EOF) {
		return vs.repo.EmptyVolume(ctx)
	}
	if err != nil {
		return nil, err
	}
	empty, err := vs.repo.EmptyVolume(ctx)
	if err != nil {
		return nil, err
	}
	defer empty.Release()
	err = vs.templates.WithBareMachine(ctx, vs.budget, func(m vmhost.VM) error {
		const slot, folder = 0, "/volume"
		if err := m.Graft(slot, empty.Volume()); err != nil {
			return err
		}
		if _, err := m.Link().MountSlot(ctx, slot, folder, ""); err != nil {
			return err
		}
		if err := unpack(ctx, m, folder, upload, keepOwners); err != nil {
			return err
		}
		filled, err = m.StoreSlot(ctx, slot)
		return err
	})
	return filled, err
}

func unpack(ctx context.Context, m vmhost.VM, folder string, tarFile io.Reader, keepOwners bool) error {
	op := guestproto.OpUnpack
	if keepOwners {
		// Only a layer gives its owner and mode to a folder that exists, as the volume's top folder does.
		op = guestproto.OpLayer
	}
	err := m.Link().Do(ctx, guestlink.Job{
		Request: guestproto.Request{Op: op, Path: folder},
		Send: func(j *guestproto.Job) error {
			_, err := archive.Send(j, tarFile, archive.Options{KeepOwners: keepOwners})
			return err
		},
	})
	switch {
	case errors.Is(err, guestlink.ErrFull):
		return api.Errorf(api.CodeFileFailed, "the files do not fit in a volume, which holds %d GiB", guestproto.SlotSize>>30).
			WithHint("Spread them over several volumes.")
	case errors.Is(err, archive.ErrMalformed) && api.CodeOf(err) == "":
		return fault.Invalid("%v", err).WithHint("Send an uncompressed tar file.")
	}
	return err
}

// checkEvery is how many bytes of an upload are read between two checks for room.
const checkEvery = 4 << 20

// checkedReader fails as soon as its check does.
type checkedReader struct {
	from      io.Reader
	check     func() error
	unchecked int
}

func (r *checkedReader) Read(p []byte) (int, error) {
	if r.unchecked >= checkEvery {
		if err := r.check(); err != nil {
			return 0, err
		}
		r.unchecked = 0
	}
	n, err := r.from.Read(p)
	r.unchecked += n
	return n, err
}
