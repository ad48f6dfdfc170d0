package boot

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/image/oci"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Images is the images that an org has stored as disks. It is safe for concurrent use.
type Images struct {
	cfg  ImagesConfig
	repo *repo.Repo
}

// ImagesConfig is what Images works with.
type ImagesConfig struct {
	Templates *Templates
	Budget    *admission.Budget
	// SpoolDir is a folder of the host for uploads.
	SpoolDir string
	// Transport returns the way to registries, or nil for the host's own network.
	Transport func() http.RoundTripper
	// AllowPlaintext lets a registry's credentials go over plain HTTP beyond the loopback.
	AllowPlaintext bool
}

// NewImages returns the Images of an org.
func NewImages(cfg ImagesConfig) *Images { return &Images{cfg: cfg, repo: cfg.Templates.repo} }

func imageView(t catalog.Template) api.Image {
	return api.Image{
		Name:      t.Image.Name,
		ID:        t.Build,
		Bytes:     t.Bytes,
		CreatedAt: t.CreatedAt,
		Env:       append([]string{}, t.Image.Env...),
		WorkDir:   t.Image.WorkDir,
		User:      t.Image.User,
		Commit:    t.Commit,
		Labels:    t.Image.Labels,
		Started:   t.Image.Started,
		Service:   t.Image.Service,
	}
}

// storedImages returns the templates that are images, by name.
func storedImages(ctx context.Context, r *repo.Repo) ([]catalog.Template, error) {
	all, err := r.Catalog.Templates(ctx)
	slices.SortFunc(all, func(a, b catalog.Template) int { return strings.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(all, func(t catalog.Template) bool { return !repo.IsImage(t) }), err
}

// findImage finds a stored image by its name, by another form of the same reference, or by its id.
// The name of a built-in image is no reference, so pulling docker:latest does not change what docker means.
func findImage(ctx context.Context, r *repo.Repo, name string) (catalog.Template, error) {
	all, err := storedImages(ctx, r)
	if err != nil {
		return catalog.Template{}, err
	}
	for _, matches := range []func(catalog.Template) bool{
		func(t catalog.Template) bool { return t.Image.Name == name },
		func(t catalog.Template) bool {
			return !IsBuiltIn(name) && sameReference(t.Image.Name, name) || t.Build == name
		},
	} {
		if i := slices.IndexFunc(all, matches); i >= 0 {
			return all[i], nil
		}
	}
	return catalog.Template{}, api.Errorf(api.CodeNotFound, "no stored image is named %.200q", name).
		WithHint("`ramet image ls` lists them.")
}

func sameReference(a, b string) bool {
	return oci.Canonical(a) != "" && oci.Canonical(a) == oci.Canonical(b)
}

// List lists the stored images.
func (im *Images) List(ctx context.Context) ([]api.Image, error) {
	all, err := storedImages(ctx, im.repo)
	views := []api.Image{}
	for _, t := range all {
		views = append(views, imageView(t))
	}
	return views, err
}

// Get describes a stored or built-in image.
func (im *Images) Get(ctx context.Context, name string) (api.Image, error) {
	builtIn, err := im.cfg.Templates.builtInFor(ctx, name)
	if err != nil {
		return api.Image{}, err
	}
	if builtIn != "" {
		return im.describeBuiltIn(name, builtIn)
	}
	t, err := findImage(ctx, im.repo, name)
	return imageView(t), err
}

// describeBuiltIn describes the image of a name that starts from one of image.Names. It builds nothing.
func (im *Images) describeBuiltIn(name, builtIn string) (api.Image, error) {
	config, err := image.ConfigOf(builtIn)
	if err != nil {
		return api.Image{}, err
	}
	built, err := im.cfg.Templates.booter.builds.Cached(builtIn)
	if err != nil {
		return api.Image{}, err
	}
	var t catalog.Template
	t.Image = settingsOfBuilt(name, config)
	if built != nil {
		t.Build = built.ID
	}
	return imageView(t), nil
}

// SpawnDefaults is what a spawn takes from its image unless it says otherwise.
type SpawnDefaults struct {
	DiskBytes int64
	Network   api.Egress
	// Started says that the machine begins with the image's service running.
	Started bool
}

// SpawnDefaults returns zeros for an image that has yet to be pulled.
func (im *Images) SpawnDefaults(ctx context.Context, name string) (SpawnDefaults, error) {
	if name == image.DefaultName || name == AccountImage {
		return SpawnDefaults{}, nil
	}
	t, err := findImage(ctx, im.repo, name)
	switch {
	case api.CodeOf(err) != api.CodeNotFound:
		return SpawnDefaults{DiskBytes: t.Disk.Size, Network: t.Egress, Started: t.Image.Started}, err
	case IsBuiltIn(name):
		config, err := image.ConfigOf(name)
		return SpawnDefaults{Started: config.Started}, err
	}
	return SpawnDefaults{}, nil
}

// NeedsPull reports whether an image must be pulled before it can be spawned.
func (im *Images) NeedsPull(ctx context.Context, name string) (bool, error) {
	if IsBuiltIn(name) {
		return false, nil
	}
	_, err := findImage(ctx, im.repo, name)
	if api.CodeOf(err) == api.CodeNotFound {
		return true, nil
	}
	return false, err
}

// Remove forgets an image. The branches and commits that started from it stay whole.
func (im *Images) Remove(ctx context.Context, name string) error {
	t, err := findImage(ctx, im.repo, name)
	if err != nil {
		return err
	}
	return im.repo.DropTemplate(ctx, t.ID)
}

// Progress returns the slow build, pull, boot or start of a service that is under way, or nil.
func (im *Images) Progress() *api.Task {
	task := im.cfg.Templates.preparation.progress.Load()
	if task == nil && im.cfg.Templates.booter.startingServices.Load() > 0 {
		return &api.Task{Step: "waiting for the image's service to get ready", Total: 1}
	}
	return task
}

// Warm boots an image in a shape, so that a later spawn need not.
func (im *Images) Warm(ctx context.Context, name string, shape api.Shape) error {
	shape, err := sizing.Complete(shape)
	if err != nil {
		return err
	}
	if err := im.cfg.Budget.CheckStorage(); err != nil {
		return err
	}
	return im.cfg.Templates.Use(ctx, name, shape, func(catalog.Machine, catalog.Image) error { return nil })
}

// Pull stores the image that a reference names now.
func (im *Images) Pull(ctx context.Context, req api.PullRequest) (api.Image, error) {
	name := strings.TrimSpace(req.Reference)
	if name == image.DefaultName {
		return api.Image{}, fault.Invalid("the default image is built, and not pulled").WithHint("Name another.")
	}
	if err := im.cfg.Budget.CheckStorage(); err != nil {
		return api.Image{}, err
	}
	source, err := oci.Pull(ctx, name, req.RegistryAuth, im.cfg.Transport(), im.cfg.AllowPlaintext)
	if err != nil {
		return api.Image{}, err
	}
	return im.store(ctx, name, source)
}

// CheckName says why no image can be stored under a name. The empty name stands for one that Ramet chooses.
func CheckName(name string) error {
	if name != "" && (name == image.DefaultName || oci.Canonical(name) == "") {
		return fault.Invalid("%.200q cannot name an image", name).WithHint("Write a name such as app or app:v2, in lower case.")
	}
	return nil
}

// nameToStoreUnder returns the name of the stored image that a new image of a name replaces, which may
// be another form of the same reference. If there is none, it returns the name itself.
func (im *Images) nameToStoreUnder(ctx context.Context, name string) string {
	if old, err := findImage(ctx, im.repo, name); err == nil && old.Build != name {
		return old.Image.Name
	}
	return name
}

// Load stores the image in an archive, which may be compressed. If name is empty, the image gets each
// of its own names, or else its id. In an archive of several images, name also chooses one.
func (im *Images) Load(ctx context.Context, name string, file io.Reader) (api.Image, error) {
	if err := CheckName(name); err != nil {
		return api.Image{}, err
	}
	plain, err := oci.Decompress(file)
	if err != nil {
		return api.Image{}, err
	}
	defer plain.Close()
	// The file's parts are read out of order, so it is copied to the disk first.
	spool, size, err := im.cfg.Budget.Spool(im.cfg.SpoolDir, plain)
	if err != nil {
		return api.Image{}, err
	}
	defer spool.Close()
	files, err := oci.TarFiles(spool, size)
	if err != nil {
		return api.Image{}, err
	}
	source, err := oci.Open(files, name)
	if err != nil {
		return api.Image{}, err
	}
	if name != "" || len(source.Names) == 0 {
		return im.store(ctx, cmp.Or(name, source.ID), source.Image)
	}
	// Only one of these unpacks the layers. The first name comes last, and is the one that is returned.
	var stored api.Image
	for _, name := range slices.Backward(source.Names) {
		if stored, err = im.store(ctx, name, source.Image); err != nil {
			break
		}
	}
	return stored, err
}
