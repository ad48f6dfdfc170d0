package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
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
	booted, err := a.template(ctx, a.row.Image.Name, a.row.Shape)
	if err != nil {
		return err
	}
	root := catalog.Commit{ID: catalog.CommitID.New(), Branch: a.id, Kind: api.KindSpawn, CreatedAt: time.Now().UTC()}
	root.Machine = booted.Machine
	root.Shape = a.row.Shape
	row := a.row
	row.Base, row.Head, row.Image = root.ID, root.ID, booted.Image
	return a.save(ctx, catalog.Update{Branch: row, Commit: &root})
}

// bootedID names all that makes one boot of a build differ from another. The
// kernel is always that of the default image.
func (o *Org) bootedID(kernel *image.Image, build string, s api.Shape) string {
	var fp api.Fingerprint
	if driver, err := o.cfg.Host.Booter(s); err == nil {
		fp = driver.Info().Fingerprint
	}
	s.Dedicated = false
	return "booted-" + digest(fmt.Appendln(nil, kernel.ID, build, o.agent, s, fp))
}

// prepare waits until no other template is being made, and builds the default
// image if need be. step shows the progress of what follows.
func (o *Org) prepare(ctx context.Context, do func(kernel *image.Image, step func(name string, done int)) error) error {
	select {
	case o.preparing <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() {
		o.task.Store(nil)
		<-o.preparing
	}()
	built := 0
	kernel, err := image.Default(ctx, o.cfg.Cache, func(p image.Progress) {
		built = p.Total
		o.task.Store(&api.Task{Step: p.Step, Done: p.Done, Total: built + templateSteps})
	})
	if err != nil {
		return err
	}
	return do(kernel, func(name string, done int) {
		o.task.Store(&api.Task{Step: name, Done: built + done, Total: built + templateSteps})
	})
}

// template returns an image booted in a shape, which it builds, imports and boots
// as far as that was not done before.
func (o *Org) template(ctx context.Context, name string, shape api.Shape) (booted catalog.Template, err error) {
	var disk catalog.Template
	// find sets disk, as far as there is one, and looks for its boot.
	find := func(kernel *image.Image) (err error) {
		if name != defaultImage {
			disk, err = o.findImage(ctx, name)
		} else {
			disk, err = o.catalog.Template(ctx, "disk-"+kernel.ID)
			disk.Image = catalog.Image{Name: name, Env: kernel.Config.Env, WorkDir: kernel.Config.WorkDir, User: kernel.Config.User}
		}
		if err == nil {
			booted, err = o.catalog.Template(ctx, o.bootedID(kernel, disk.Build, shape))
		}
		return err
	}
	if kernel, _ := image.Cached(o.cfg.Cache); kernel == nil || find(kernel) != nil {
		err = o.prepare(ctx, func(kernel *image.Image, step func(string, int)) (err error) {
			if err := find(kernel); !errors.Is(err, catalog.ErrNotFound) {
				return err
			}
			if disk.ID == "" {
				step("storing the image", 0)
				disk.ID, disk.Build = "disk-"+kernel.ID, kernel.ID
				if err := o.importDisk(ctx, kernel.RootFS, &disk); err != nil {
					return fmt.Errorf("store the image: %w", err)
				}
			}
			step("booting the image, once for this shape", 1)
			if booted, err = o.bootTemplate(ctx, kernel, disk, shape); err != nil {
				return fmt.Errorf("boot the image: %w", err)
			}
			return nil
		})
	}
	booted.Image = disk.Image
	return booted, err
}

// importDisk adds t as a template that holds the sparse file at path.
func (o *Org) importDisk(ctx context.Context, path string, t *catalog.Template) (err error) {
	disk, err := o.hold(func(w *store.Writer) (store.Volume, error) { return w.Import(ctx, path) })
	if err != nil {
		return err
	}
	defer disk.Release()
	t.Disk = disk.Volume()
	return o.catalog.AddTemplate(ctx, *t)
}

// hold returns a durable hold on the volume that write makes.
func (o *Org) hold(write func(*store.Writer) (store.Volume, error)) (*store.Hold, error) {
	w := o.store.NewWriter()
	defer w.Close()
	v, err := write(w)
	if err == nil {
		err = w.Sync()
	}
	if err != nil {
		return nil, err
	}
	return o.store.Hold(v), nil
}

// bootTemplate adds the template of a disk booted in a shape.
func (o *Org) bootTemplate(ctx context.Context, kernel *image.Image, disk catalog.Template, shape api.Shape) (t catalog.Template, err error) {
	t.ID, t.Build, t.Agent = o.bootedID(kernel, disk.Build, shape), disk.Build, o.agent
	err = o.boot(ctx, kernel, shape, disk.Disk, nil, func(c machine.Commit) error {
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
	kernel, err := image.Cached(o.cfg.Cache)
	if err != nil {
		return err
	}
	templates, err := o.catalog.Templates(ctx)
	wanted := func(t catalog.Template) bool {
		if isImage(t) || kernel == nil {
			return isImage(t)
		}
		stored := t.Build == kernel.ID || slices.ContainsFunc(templates, func(img catalog.Template) bool { return isImage(img) && img.Build == t.Build })
		return stored && (t.Agent == "" || t.ID == o.bootedID(kernel, t.Build, t.Shape))
	}
	for i := 0; i < len(templates) && err == nil; i++ {
		if !wanted(templates[i]) {
			err = o.dropTemplate(ctx, templates[i].ID)
		}
	}
	return err
}

func (o *Org) dropTemplate(ctx context.Context, id string) error {
	defer o.swept.Store(0)
	return o.catalog.DeleteTemplate(ctx, id)
}
