package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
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
	var held holds
	defer held.release()
	shape := a.row.Shape
	if shape.GPU { // it takes only the disk, so the commonest shape will do
		shape, _ = completeShape(api.Shape{DiskBytes: shape.DiskBytes})
	}
	booted, err := a.template(ctx, a.row.Image.Name, shape)
	if err == nil {
		err = a.holdTemplate(ctx, &booted, &held)
	}
	made := machine.Commit{Machine: booted.Machine}
	if err == nil && a.row.Shape.GPU {
		made, err = a.unbooted(a.row.Shape, booted.Disk)
	}
	if err != nil {
		return err
	}
	root := catalog.Commit{ID: catalog.CommitID.New(), Branch: a.id, Kind: api.KindSpawn, CreatedAt: time.Now().UTC()}
	root.Machine = made.Machine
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
		fp = driver.Fingerprint
	}
	s.Dedicated = false
	return "booted-" + digest(fmt.Appendln(nil, kernel.ID, build, o.agent, s, fp))
}

const (
	account    = "user"
	addAccount = "useradd --create-home --shell /bin/bash --uid 1000 --groups sudo " + account +
		" && (umask 337; echo '" + account + " ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/" + account + ")"
)

// variant ends the id of a boot that did more than ready its disk.
func variant(img catalog.Image) string {
	if img.Name == AccountImage {
		return "+" + account
	}
	return ""
}

// builds are the images that Ramet has built. The default one has every machine's kernel.
type builds struct{ kernel, desktop *image.Image }

// prepare waits until no other template is being made, and builds the default image, and
// perhaps the desktop's, if need be. step shows the progress of what follows.
func (o *Org) prepare(ctx context.Context, desktop bool, do func(b builds, step func(name string, done int)) error) (err error) {
	select {
	case o.preparing <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() {
		o.task.Store(nil)
		<-o.preparing
	}()
	var b builds
	built := 0
	report := func(p image.Progress) {
		built = p.Total
		o.task.Store(&api.Task{Step: p.Step, Done: p.Done, Total: built + templateSteps})
	}
	if b.kernel, err = o.cfg.Builds.Default(ctx, report); err == nil && desktop {
		b.desktop, err = o.cfg.Builds.Desktop(ctx, report)
	}
	if err != nil {
		return err
	}
	return do(b, func(name string, done int) {
		o.task.Store(&api.Task{Step: name, Done: built + done, Total: built + templateSteps})
	})
}

// cachedBuilds leaves nil what is not built.
func (o *Org) cachedBuilds() (b builds, err error) {
	if b.kernel, err = o.cfg.Builds.Cached(); err == nil {
		b.desktop, err = o.cfg.Builds.CachedDesktop()
	}
	return b, err
}

// template returns an image booted in a shape, which it builds, imports and boots
// as far as that was not done before.
func (o *Org) template(ctx context.Context, name string, shape api.Shape) (booted catalog.Template, err error) {
	desktop := false
	if name == image.DesktopName { // unless a stored image has taken the name
		_, err := o.findImage(ctx, name)
		desktop = api.CodeOf(err) == api.CodeNotFound
	}
	var disk catalog.Template
	var source *image.Image // of disk, if Ramet builds that
	// find sets disk, as far as there is one, and looks for its boot.
	find := func(b builds) (err error) {
		if desktop {
			source = b.desktop
		} else if name == defaultImage || name == AccountImage {
			source = b.kernel
		}
		if source == nil {
			disk, err = o.findImage(ctx, name)
		} else {
			disk, err = o.catalog.Template(ctx, "disk-"+source.ID)
			disk.Image = catalog.Image{Name: name, Env: source.Config.Env, WorkDir: source.Config.WorkDir, User: source.Config.User}
		}
		if name == AccountImage {
			disk.Image.User = account
		}
		if err == nil {
			booted, err = o.catalog.Template(ctx, o.bootedID(b.kernel, disk.Build, shape)+variant(disk.Image))
		}
		return err
	}
	if b, _ := o.cachedBuilds(); b.kernel == nil || find(b) != nil {
		err = o.prepare(ctx, desktop, func(b builds, step func(string, int)) (err error) {
			if err := find(b); !errors.Is(err, catalog.ErrNotFound) {
				return err
			}
			if disk.ID == "" {
				step("storing the image", 0)
				disk.ID, disk.Build = "disk-"+source.ID, source.ID
				if err := o.importDisk(ctx, source.RootFS, &disk); err != nil {
					return fmt.Errorf("store the image: %w", err)
				}
			}
			step("booting the image, once for this shape", 1)
			if booted, err = o.bootTemplate(ctx, b.kernel, disk, shape, desktop); err != nil {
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
	return o.addTemplate(ctx, *t)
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
func (o *Org) bootTemplate(ctx context.Context, kernel *image.Image, disk catalog.Template, shape api.Shape, hasDesktop bool) (t catalog.Template, err error) {
	var held holds
	defer held.release()
	if err := o.holdTemplate(ctx, &disk, &held); err != nil {
		return t, err
	}
	t.ID, t.Build, t.Agent = o.bootedID(kernel, disk.Build, shape)+variant(disk.Image), disk.Build, o.agent
	err = o.boot(ctx, kernel, shape, disk.Disk, func(m VM) error {
		if disk.Image.Name == AccountImage {
			if err := m.Run(guestproto.Start{Line: addAccount, Env: kernel.Config.Env, Cwd: "/"}); err != nil {
				return err
			}
		}
		err := ready(ctx, m, kernel, shape)
		if err == nil && hasDesktop { // or every spawn would be without one
			_, err = m.Desktop().Look(ctx)
		}
		return err
	}, func(c machine.Commit) error {
		t.Machine = c.Machine
		return o.addTemplate(ctx, t)
	})
	return t, err
}

// dropStaleTemplates removes those that no spawn will ask for again.
func (o *Org) dropStaleTemplates(ctx context.Context) error {
	if !o.rooting.TryLock() {
		return nil // the next collection will
	}
	defer o.rooting.Unlock()
	stale, err := o.staleTemplates(ctx)
	if len(stale) == 0 {
		return err
	}
	others, err := o.others(ctx)
	elsewhere, _ := callAll(ctx, others, staleMethod, forOrg[none]{Org: o.ID()}) // one that does not answer keeps all
	for i := 0; i < len(stale) && err == nil; i++ {
		if !slices.ContainsFunc(elsewhere, func(theirs []string) bool { return !slices.Contains(theirs, stale[i]) }) {
			err = o.dropTemplate(ctx, stale[i])
		}
	}
	return err
}

// staleTemplates returns the ids of those that no spawn on this host will ask for.
func (o *Org) staleTemplates(ctx context.Context) (stale []string, err error) {
	b, err := o.cachedBuilds()
	if err != nil {
		return nil, err
	}
	kernel := b.kernel
	templates, err := o.catalog.Templates(ctx)
	wanted := func(t catalog.Template) bool {
		if isImage(t) || kernel == nil {
			return isImage(t)
		}
		stored := t.Build == kernel.ID || b.desktop != nil && t.Build == b.desktop.ID ||
			slices.ContainsFunc(templates, func(img catalog.Template) bool { return isImage(img) && img.Build == t.Build })
		return stored && (t.Agent == "" || strings.HasPrefix(t.ID, o.bootedID(kernel, t.Build, t.Shape)))
	}
	for _, t := range templates {
		if !wanted(t) {
			stale = append(stale, t.ID)
		}
	}
	return stale, err
}

func (o *Org) dropTemplate(ctx context.Context, id string) error {
	if err := o.catalog.DeleteTemplate(ctx, id); err != nil {
		return err
	}
	_, err := o.swapSwept(ctx, 0)
	return err
}
