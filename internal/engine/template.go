package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/guestproto"
	"github.com/ramet-vm/ramet/internal/image"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/store"
)

// templateSteps is how many steps follow an image's build.
const templateSteps = 2

func digestFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	return digest(data), err
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// makeRoot gives a spawned branch its first commit, which is the template's machine.
func (a *actor) makeRoot(ctx context.Context) error {
	a.rooting.RLock()
	defer a.rooting.RUnlock()
	img, booted, err := a.template(ctx, a.row.Shape)
	if err != nil {
		return err
	}
	root := catalog.Commit{ID: catalog.CommitID.New(), Branch: a.id, Kind: api.KindSpawn, CreatedAt: time.Now().UTC()}
	root.Machine = booted.Machine
	row := a.row
	row.Base, row.Head = root.ID, root.ID
	row.Image = catalog.Image{Name: img.Name, Env: img.Config.Env, WorkDir: img.Config.WorkDir, User: img.Config.User}
	return a.save(ctx, catalog.Update{Branch: row, Commit: &root})
}

// bootedID names all that makes one boot differ from another.
func (o *Org) bootedID(img *image.Image, s api.Shape) string {
	fp := o.cfg.Host.Drivers[0].Info().Fingerprint
	return "booted-" + digest(fmt.Appendln(nil, img.ID, o.agent, s, fp.VMM, fp.Version, fp.Accelerator, fp.Machine, fp.Layout, fp.CPU, fp.HostKernel))
}

// template returns the default image booted in a shape, which it builds, imports
// and boots as far as that was not done before.
func (o *Org) template(ctx context.Context, shape api.Shape) (img *image.Image, booted catalog.Template, err error) {
	if img, err = image.Cached(o.cfg.Cache); img != nil {
		if booted, err = o.catalog.Template(ctx, o.bootedID(img, shape)); err == nil {
			return img, booted, nil
		}
	}
	select {
	case o.preparing <- struct{}{}:
	case <-ctx.Done():
		return nil, booted, context.Cause(ctx)
	}
	defer func() {
		o.task.Store(nil)
		<-o.preparing
	}()

	built := 0
	img, err = image.Default(ctx, o.cfg.Cache, func(p image.Progress) {
		built = p.Total
		o.task.Store(&api.Task{Step: p.Step, Done: p.Done, Total: built + templateSteps})
	})
	if err != nil {
		return nil, booted, err
	}
	// once finds a template, or else makes it as the given step.
	once := func(id, step string, done int, build func(catalog.Template) (catalog.Template, error)) (catalog.Template, error) {
		t, err := o.catalog.Template(ctx, id)
		if !errors.Is(err, catalog.ErrNotFound) {
			return t, err
		}
		o.task.Store(&api.Task{Step: step, Done: built + done, Total: built + templateSteps})
		if t, err = build(catalog.Template{ID: id, TemplateDetail: catalog.TemplateDetail{Build: img.ID}}); err != nil {
			err = fmt.Errorf("%s: %w", step, err)
		}
		return t, err
	}
	disk, err := once("disk-"+img.ID, "storing the image", 0, func(t catalog.Template) (catalog.Template, error) {
		return o.importDisk(ctx, t, img.RootFS)
	})
	if err != nil {
		return nil, booted, err
	}
	booted, err = once(o.bootedID(img, shape), "booting the image, once for this shape", 1, func(t catalog.Template) (catalog.Template, error) {
		t.Agent, t.Shape, t.Disk = o.agent, shape, disk.Disk
		return o.bootTemplate(ctx, t, img)
	})
	return img, booted, err
}

// importDisk makes t a template that holds the sparse file at path.
func (o *Org) importDisk(ctx context.Context, t catalog.Template, path string) (catalog.Template, error) {
	w := o.store.NewWriter()
	defer w.Close()
	var err error
	if t.Disk, err = w.Import(ctx, path); err == nil {
		err = w.Sync()
	}
	if err != nil {
		return t, err
	}
	return t, o.catalog.AddTemplate(ctx, t)
}

// growDisk returns a durable hold on v, lengthened to size.
func (o *Org) growDisk(v store.Volume, size int64) (*store.Hold, error) {
	w := o.store.NewWriter()
	defer w.Close()
	grown, err := w.Grow(v, size)
	if err == nil {
		err = w.Sync()
	}
	if err != nil {
		return nil, err
	}
	return o.store.Hold(grown), nil
}

// bootTemplate makes t, which has a shape and the image's disk, a booted template.
func (o *Org) bootTemplate(ctx context.Context, t catalog.Template, img *image.Image) (catalog.Template, error) {
	disk, err := o.growDisk(t.Disk, t.Shape.DiskBytes)
	if err != nil {
		return t, err
	}
	defer disk.Release()
	// This leaves the shell in the page cache, and nothing for the guest to
	// write back later, which every spawn would store again.
	warm := func(m *machine.Machine) error { return m.Run(guestproto.Start{Line: "sync", Env: img.Config.Env}) }
	err = o.boot(ctx, img, t.Shape, disk.Volume(), warm, func(c machine.Commit) error {
		t.Machine = c.Machine
		return o.catalog.AddTemplate(ctx, t)
	})
	return t, err
}

// dropStaleTemplates removes those that no spawn will ask for again.
func (o *Org) dropStaleTemplates(ctx context.Context) error {
	if !o.rooting.TryLock() {
		return nil // the next collection will
	}
	defer o.rooting.Unlock()
	img, err := image.Cached(o.cfg.Cache)
	if err != nil {
		return err
	}
	templates, err := o.catalog.Templates(ctx)
	for i := 0; i < len(templates) && err == nil; i++ {
		if t := templates[i]; img == nil || t.Build != img.ID || t.Agent != "" && t.ID != o.bootedID(img, t.Shape) {
			err = o.catalog.DeleteTemplate(ctx, t.ID)
		}
	}
	return err
}
