package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/image/oci"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// imagePrefix and its name make the id of a stored image's template.
const imagePrefix = "image/"

func isImage(t catalog.Template) bool { return strings.HasPrefix(t.ID, imagePrefix) }

func imageView(t catalog.Template) api.Image {
	return api.Image{
		Name: t.Image.Name, ID: t.Build, Bytes: t.Bytes, CreatedAt: t.CreatedAt,
		Env: append([]string{}, t.Image.Env...), WorkDir: t.Image.WorkDir, User: t.Image.User,
	}
}

func (o *Org) images(ctx context.Context) ([]catalog.Template, error) {
	all, err := o.catalog.Templates(ctx)
	slices.SortFunc(all, func(a, b catalog.Template) int { return strings.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(all, func(t catalog.Template) bool { return !isImage(t) }), err
}

// Images lists the stored images.
func (o *Org) Images(ctx context.Context) ([]api.Image, error) {
	all, err := o.images(ctx)
	views := []api.Image{}
	for _, t := range all {
		views = append(views, imageView(t))
	}
	return views, err
}

// findImage takes a name, another form of the same reference, or an id.
func (o *Org) findImage(ctx context.Context, name string) (catalog.Template, error) {
	all, err := o.images(ctx)
	if err != nil {
		return catalog.Template{}, err
	}
	for _, matches := range []func(catalog.Template) bool{
		func(t catalog.Template) bool { return t.Image.Name == name },
		func(t catalog.Template) bool { return sameReference(t.Image.Name, name) || t.Build == name },
	} {
		if i := slices.IndexFunc(all, matches); i >= 0 {
			return all[i], nil
		}
	}
	return catalog.Template{}, api.Errorf(api.CodeNotFound, "no stored image is named %.200q", name).WithHint("`ramet image ls` lists them.")
}

func sameReference(a, b string) bool {
	return oci.Canonical(a) != "" && oci.Canonical(a) == oci.Canonical(b)
}

// RemoveImage forgets an image. Branches and commits that grew from it stay whole.
func (o *Org) RemoveImage(ctx context.Context, name string) error {
	t, err := o.findImage(ctx, name)
	if err != nil {
		return err
	}
	return o.dropTemplate(ctx, t.ID)
}

// PullImage stores what a reference names now.
func (o *Org) PullImage(ctx context.Context, req api.PullRequest) (api.Image, error) {
	name := strings.TrimSpace(req.Reference)
	if name == defaultImage {
		return api.Image{}, invalid("the default image is built, and not pulled").WithHint("Name another.")
	}
	if err := o.checkStorage(); err != nil {
		return api.Image{}, err
	}
	var via http.RoundTripper
	if !o.terms.Load().Trusted {
		via = o.cfg.Network.Transport(o.rules.Load)
	}
	source, err := oci.Pull(ctx, name, req.RegistryAuth, via)
	if err != nil {
		return api.Image{}, err
	}
	return o.storeImage(ctx, name, source)
}

// LoadImage stores a file from `docker save`, under its own tag or else its id if name is empty.
func (o *Org) LoadImage(ctx context.Context, name string, file io.Reader) (api.Image, error) {
	if name != "" && (name == defaultImage || oci.Canonical(name) == "") {
		return api.Image{}, invalid("%.200q cannot name an image", name).WithHint("Write a name such as app or app:v2, in lower case.")
	}
	// Its parts are read out of order. The copy has no name, so a crash leaves none.
	spool, err := os.CreateTemp(o.cfg.Dir, "upload-")
	if err != nil {
		return api.Image{}, err
	}
	defer spool.Close()
	room := cmp.Or(o.terms.Load().Quotas.StoredBytes, math.MaxInt64) - o.files.Bytes()
	if err = cmp.Or(os.Remove(spool.Name()), o.checkStorage()); err == nil {
		if _, err = io.CopyN(spool, file, room); err == nil {
			err = api.Errorf(api.CodeQuotaExceeded, "the file is larger than the %s that the org may still store", size(room)).WithHint("Ask the operator for more.")
		} else if errors.Is(err, io.EOF) {
			err = nil
		}
	}
	if err != nil {
		return api.Image{}, err
	}
	source, err := oci.Open(fmt.Sprintf("/proc/self/fd/%d", spool.Fd()))
	if err != nil {
		return api.Image{}, err
	}
	return o.storeImage(ctx, cmp.Or(name, source.Tag, source.ID), source)
}

func (o *Org) storeImage(ctx context.Context, name string, source oci.Image) (api.Image, error) {
	o.rooting.RLock()
	defer o.rooting.RUnlock()
	var t catalog.Template
	err := o.prepare(ctx, false, func(b builds, _ func(string, int)) error {
		if old, err := o.findImage(ctx, name); err == nil && old.Build != name {
			name = old.Image.Name
		}
		same, missing := o.findImage(ctx, source.ID)
		t = catalog.Template{ID: imagePrefix + name, TemplateDetail: same.TemplateDetail}
		t.Build, t.CreatedAt = source.ID, time.Now().UTC()
		if t.Image = (catalog.Image{Name: name, Env: source.Env, WorkDir: source.WorkDir, User: source.User}); missing == nil {
			var held holds
			defer held.release()
			held.add(o.store, t.Disk)
			if err := o.holdTemplate(ctx, &same, &held); err != nil {
				return err
			} else if same.Disk == t.Disk {
				return o.addTemplate(ctx, t)
			}
		}
		return o.unpackImage(ctx, b.kernel, source, &t)
	})
	if err != nil && (api.CodeOf(err) == api.CodeFileFailed || Explain(err).Code == api.CodeInternal) {
		err = api.Errorf(api.CodeImageUnavailable, "cannot unpack %s: %v", name, err).WithHint("Try again, or build the image anew.")
	}
	return imageView(t), err
}

// unpackImage has a machine on an empty disk apply the layers. That takes no root
// on the host, and keeps a hostile layer inside a VM.
func (o *Org) unpackImage(ctx context.Context, kernel *image.Image, source oci.Image, t *catalog.Template) error {
	layers, err := source.Layers()
	if err != nil {
		return err
	}
	var empty *store.Hold
	if err := image.WithEmptyDisk(ctx, func(path string) (err error) {
		empty, err = o.hold(func(w *store.Writer) (store.Volume, error) { return w.Import(ctx, path) })
		return err
	}); err != nil {
		return err
	}
	defer empty.Release()
	shape, err := completeShape(api.Shape{MemoryBytes: minMemory, MaxMemoryBytes: minMemory, MaxVCPU: 1, DiskBytes: minDisk})
	if err != nil {
		return err
	}
	unpack := func(m VM) error {
		for i, layer := range layers {
			o.task.Store(&api.Task{Step: fmt.Sprintf("unpacking layer %d of %d", i+1, len(layers)), Done: i, Total: len(layers) + 1})
			if err := cmp.Or(applyLayer(ctx, m, layer, &t.Bytes), o.checkStorage()); err != nil {
				return fmt.Errorf("layer %d: %w", i+1, err)
			}
		}
		if err := m.Link().Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMkdir, Path: source.WorkDir}}); err != nil {
			return err
		}
		return errors.Join(addModules(ctx, m, kernel), m.SealDisk())
	}
	return o.boot(ctx, kernel, shape, empty.Volume(), unpack, func(c machine.Commit) error {
		t.Disk = c.Machine.Disk
		return o.addTemplate(ctx, *t)
	})
}

// applyLayer adds the size of the layer's files to total. If they do not fit, it
// doubles the disk and starts again.
func applyLayer(ctx context.Context, m VM, layer v1.Layer, total *int64) error {
	for {
		var bytes int64
		err := m.Link().Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpLayer}, Send: func(j *guestproto.Job) error {
			r, err := layer.Uncompressed()
			if err != nil {
				return err
			}
			defer r.Close()
			bytes, err = archive.Send(j, r, archive.Options{KeepOwners: true, Layer: true})
			return err
		}})
		shape, _ := m.Shape()
		if shape.DiskBytes *= 2; !errors.Is(err, guestlink.ErrFull) || shape.DiskBytes > maxDisk {
			*total += bytes
			return err
		}
		if err := m.Grow(ctx, shape); err != nil {
			return err
		}
	}
}
