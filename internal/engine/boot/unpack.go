package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/image/oci"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// This file turns an OCI image's layers into a disk.

// store records an image under a name.
func (im *Images) store(ctx context.Context, name string, source oci.Image) (api.Image, error) {
	stored, err := im.storeTemplate(ctx, name, source)
	if err != nil && (api.CodeOf(err) == api.CodeFileFailed || fault.Explain(err).Code == api.CodeInternal) {
		err = api.Errorf(api.CodeImageUnavailable, "cannot unpack %s: %v", cmp.Or(stored.Image.Name, name), err).
			WithHint("Try again, or build the image anew.")
	}
	return imageView(stored), err
}

func (im *Images) storeTemplate(ctx context.Context, name string, source oci.Image) (t catalog.Template, err error) {
	templates := im.cfg.Templates
	templates.inUse.RLock()
	defer templates.inUse.RUnlock()
	task, err := templates.preparation.begin(ctx, image.DefaultName)
	if err != nil {
		return t, err
	}
	defer task.end()

	name = im.nameToStoreUnder(ctx, name)
	twin, err := findImage(ctx, im.repo, source.ID)
	hasTwin := err == nil
	t = catalog.Template{ID: repo.ImagePrefix + name, TemplateDetail: twin.TemplateDetail}
	t.Build = source.ID
	t.CreatedAt = time.Now().UTC()
	t.Image = SettingsOf(name, source.Config)

	// If the same image is stored under any name, its disk serves this name too.
	if hasTwin {
		var held repo.Holds
		defer held.Release()
		if err := im.repo.HoldTemplate(ctx, &twin, &held); err != nil {
			return t, err
		}
		if twin.Disk == t.Disk {
			return t, im.repo.AddTemplate(ctx, t)
		}
	}
	err = im.unpack(ctx, task, source, &t)
	return t, err
}

// unpack has a machine on an empty disk apply the layers, and then records t with that disk. That
// takes no root on the host, and keeps a hostile layer inside a VM.
func (im *Images) unpack(ctx context.Context, task *task, source oci.Image, t *catalog.Template) error {
	layers := source.Layers
	empty, err := im.cfg.Templates.booter.EmptyDisk(ctx)
	if err != nil {
		return err
	}
	defer empty.Release()
	smallest, err := smallestShape()
	if err != nil {
		return err
	}
	kernel := task.images.kernel()
	fill := func(m vmhost.VM) error {
		for i, layer := range layers {
			task.show(fmt.Sprintf("unpacking layer %d of %d", i+1, len(layers)), i, len(layers)+1)
			bytes, err := applyLayer(ctx, m, layer)
			if err == nil {
				err = im.cfg.Budget.CheckStorage()
			}
			if err != nil {
				return fmt.Errorf("layer %d: %w", i+1, err)
			}
			t.Bytes += bytes
		}
		if err := m.Link().Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMkdir, Path: t.Image.WorkDir}}); err != nil {
			return err
		}
		if err := addModules(ctx, m, kernel); err != nil {
			return err
		}
		return m.SealDisk()
	}
	record := func(c machine.Commit) error {
		t.Disk = c.Machine.Disk
		return im.repo.AddTemplate(ctx, *t)
	}
	return im.cfg.Templates.booter.boot(ctx, bootJob{kernel: kernel, shape: smallest, disk: empty.Volume(), use: fill, record: record})
}

// EmptyDisk stores a disk with an empty root file system, and returns a hold on it.
func (b *Booter) EmptyDisk(ctx context.Context) (empty *store.Hold, err error) {
	err = image.WithEmptyDisk(ctx, func(path string) (err error) {
		empty, err = b.repo.ImportDisk(ctx, path)
		return err
	})
	return empty, err
}

// smallestShape is that of a machine in which only the agent runs.
func smallestShape() (api.Shape, error) {
	return sizing.Complete(
		api.Shape{MemoryBytes: sizing.MinMemory, MaxMemoryBytes: sizing.MinMemory, MaxVCPU: 1, DiskBytes: sizing.MinDisk},
	)
}

// applyLayer returns the size of the layer's files. If they do not fit, it doubles the disk and
// starts the layer again.
func applyLayer(ctx context.Context, m vmhost.VM, layer oci.Layer) (bytes int64, err error) {
	send := func(j *guestproto.Job) error {
		r, err := layer.Open()
		if err != nil {
			return err
		}
		defer r.Close()
		bytes, err = archive.Send(j, r, archive.Options{KeepOwners: true, KeepAttributes: true, Whiteouts: true})
		return err
	}
	for {
		err := m.Link().Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpLayer}, Send: send})
		shape, _ := m.Shape()
		shape.DiskBytes *= 2
		if !errors.Is(err, guestlink.ErrFull) || shape.DiskBytes > sizing.MaxDisk {
			return bytes, err
		}
		if err := m.Grow(ctx, shape); err != nil {
			return 0, err
		}
	}
}
