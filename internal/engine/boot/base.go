package boot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/slots"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// This file has what a build of a Dockerfile needs: the disks that it starts from, a machine to work in,
// and a place for its result.

// Base is an image that a build starts from.
type Base struct {
	// ID changes whenever the image's files do.
	ID       string
	Settings catalog.Image
	Disk     store.Volume
	Network  api.Egress
}

// Base returns a stored or built-in image, and adds its disk to held.
func (im *Images) Base(ctx context.Context, name string, held *repo.Holds) (Base, error) {
	t, err := findImage(ctx, im.repo, name)
	if api.CodeOf(err) == api.CodeNotFound && IsBuiltIn(name) {
		return im.cfg.Templates.builtInBase(ctx, name, held)
	}
	if err == nil {
		err = im.repo.HoldTemplate(ctx, &t, held)
	}
	return Base{ID: t.Build, Settings: t.Image, Disk: t.Disk, Network: t.Egress}, err
}

func (t *Templates) builtInBase(ctx context.Context, name string, held *repo.Holds) (Base, error) {
	shape, err := sizing.Complete(api.Shape{})
	if err != nil {
		return Base{}, err
	}
	t.inUse.RLock()
	defer t.inUse.RUnlock()
	source, err := t.booted(ctx, name, shape, true)
	if err != nil {
		return Base{}, err
	}
	base := Base{ID: name + "/" + source.Build, Settings: source.Image}
	// The account is added at the boot. Any other image is taken from before a machine ran on it.
	if name != AccountImage {
		if source, err = t.repo.Catalog.Template(ctx, diskID(source.Build)); err != nil {
			return Base{}, err
		}
	}
	err = t.repo.HoldTemplate(ctx, &source, held)
	base.Disk = source.Disk
	return base, err
}

// SyncedDisk returns a commit's root file system with all that was written to it, and adds that to held.
func (b *Booter) SyncedDisk(ctx context.Context, commit string, held *repo.Holds) (store.Volume, error) {
	from, opened, err := b.repo.Open(ctx, commit)
	if err != nil {
		return store.Volume{}, err
	}
	defer opened.Release()
	cold := b.NewColdStart(commit, from.Shape, false)
	defer cold.Release()
	disk, err := cold.bestDisk(ctx, from.Machine)
	if err != nil {
		return store.Volume{}, err
	}
	root, err := b.repo.WriteVolume(func(w *store.Writer) (store.Volume, error) { return slots.Root(w, disk, from.Shape) })
	if err != nil {
		return store.Volume{}, err
	}
	*held = append(*held, root)
	return root.Volume(), nil
}

// StartDefault starts a machine of the default image that belongs to no branch, and adds its pages to
// held. The caller must kill it.
func (t *Templates) StartDefault(ctx context.Context, shape api.Shape, rules *network.Rules, held *repo.Holds) (vmhost.VM, error) {
	var from catalog.Machine
	err := t.Use(ctx, image.DefaultName, shape, func(m catalog.Machine, _ catalog.Image) error {
		from = m
		held.Add(t.repo.Store, m.Volumes()...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	cfg, err := t.booter.loadConfig(from)
	if err != nil {
		return nil, err
	}
	cfg.Rules = rules
	return t.booter.startAside(ctx, cfg)
}

// Built is an image that a build has made.
type Built struct {
	// Name may be empty, and the image is then named by its id.
	Name     string
	Settings catalog.Image
	// Commit is the build's last step, whose disk must be held.
	Commit catalog.Commit
	// OtherStages and Network are as OtherStages and Egress in catalog.TemplateDetail.
	OtherStages []string
	Network     api.Egress
}

// AddBuilt stores an image, in place of any other with its name. If the image starts its service at
// every boot, AddBuilt first sees it do so in a shape, and otherwise leaves the name as it was.
func (im *Images) AddBuilt(ctx context.Context, built Built, shape api.Shape) (_ api.Image, err error) {
	built.Settings.Name = ""
	// Strings and numbers can always be encoded.
	content, _ := json.Marshal([]any{built.Commit.ID, built.Settings})
	var t catalog.Template
	t.Build = fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	t.Disk = built.Commit.Disk
	t.Commit = built.Commit.ID
	t.OtherStages = built.OtherStages
	t.Egress = built.Network
	t.CreatedAt = built.Commit.CreatedAt
	t.Image = built.Settings
	t.Image.Name = im.nameToStoreUnder(ctx, cmp.Or(built.Name, t.Build))
	t.ID = repo.ImagePrefix + t.Image.Name
	if t.Bytes, err = im.repo.Store.NonzeroBytes(ctx, t.Disk); err != nil {
		return api.Image{}, err
	}
	templates := im.cfg.Templates
	templates.inUse.RLock()
	defer templates.inUse.RUnlock()
	if t.Image.Started {
		if err := templates.bootBeforeStoring(ctx, t, shape); err != nil {
			return api.Image{}, err
		}
	}
	return imageView(t), im.repo.AddTemplate(ctx, t)
}

// bootBeforeStoring makes the template of an image that has no row yet. The caller holds inUse, and the
// image's disk.
func (t *Templates) bootBeforeStoring(ctx context.Context, img catalog.Template, shape api.Shape) error {
	task, err := t.preparation.begin(ctx, image.DefaultName)
	if err != nil {
		return err
	}
	defer task.end()
	search := templateSearch{templates: t, name: img.Image.Name, shape: shape, disk: img}
	if _, err := t.repo.Catalog.Template(ctx, search.id(task.images.kernel())); !errors.Is(err, catalog.ErrNotFound) {
		return err
	}
	_, err = search.bootDisk(ctx, task)
	return err
}
