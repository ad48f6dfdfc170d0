package boot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// AccountImage names the default image with an account `user`, who may use sudo.
const AccountImage = "default+user"

const (
	account    = "user"
	addAccount = "useradd --create-home --shell /bin/bash --uid 1000 --groups sudo " + account +
		" && (umask 337; echo '" + account + " ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/" + account + ")"
)

// IsBuiltIn reports whether Ramet builds the image of a name itself, so that it is never pulled.
func IsBuiltIn(name string) bool {
	return name == AccountImage || slices.Contains(image.Names(), name)
}

// Templates keeps each image booted, once for each shape in use. A spawn is a fork of such a
// template. It is safe for concurrent use.
type Templates struct {
	booter      *Booter
	repo        *repo.Repo
	otherHosts  OtherHosts
	preparation preparation

	// inUse is held for reading from a template's lookup until a row names its volumes, and for
	// writing while templates are dropped.
	inUse sync.RWMutex
}

// NewTemplates returns the Templates of a Booter's org.
func NewTemplates(booter *Booter, otherHosts OtherHosts) *Templates {
	return &Templates{
		booter:      booter,
		repo:        booter.repo,
		otherHosts:  otherHosts,
		preparation: preparation{builds: booter.builds, turn: semaphore.NewWeighted(1)},
	}
}

// Use calls record with the machine that a spawn of an image starts as. It first builds, stores and
// boots the image, as far as that was not done before. The machine's pages are kept until record returns.
func (t *Templates) Use(
	ctx context.Context,
	name string,
	shape api.Shape,
	record func(catalog.Machine, catalog.Image) error,
) error {
	// A machine with a GPU takes only the template's disk, and starts any service as it boots.
	return t.use(ctx, name, shape, shape.GPU, record)
}

// UseWithoutService is like Use, but the image's service does not run, even if the image is marked as started.
func (t *Templates) UseWithoutService(
	ctx context.Context,
	name string,
	shape api.Shape,
	record func(catalog.Machine, catalog.Image) error,
) error {
	return t.use(ctx, name, shape, true, record)
}

func (t *Templates) use(
	ctx context.Context,
	name string,
	shape api.Shape,
	noService bool,
	record func(catalog.Machine, catalog.Image) error,
) (err error) {
	t.inUse.RLock()
	defer t.inUse.RUnlock()
	bootShape := shape
	if shape.GPU {
		// A machine with a GPU takes only the template's disk, so the commonest shape will do.
		if bootShape, err = sizing.Complete(api.Shape{DiskBytes: shape.DiskBytes}); err != nil {
			return err
		}
	}
	booted, err := t.booted(ctx, name, bootShape, noService)
	if err != nil {
		return err
	}
	var held repo.Holds
	defer held.Release()
	if err := t.repo.HoldTemplate(ctx, &booted, &held); err != nil {
		return err
	}
	m := booted.Machine
	if shape.GPU {
		if m, err = t.booter.DiskOnly(shape, booted.Disk); err != nil {
			return err
		}
	}
	m.Shape = shape
	return record(m, booted.Image)
}

// booted returns the template of an image that is booted in a shape. The caller holds inUse.
func (t *Templates) booted(ctx context.Context, name string, shape api.Shape, noService bool) (catalog.Template, error) {
	builtIn, err := t.builtInFor(ctx, name)
	if err != nil {
		return catalog.Template{}, err
	}
	search := templateSearch{templates: t, name: name, builtIn: builtIn, shape: shape, noService: noService}
	needed := []string{image.DefaultName}
	if builtIn != "" && builtIn != image.DefaultName {
		needed = append(needed, builtIn)
	}
	// A template that exists is found without waiting for the turn, which a long build may have.
	if built, _ := cachedImages(t.booter.builds, needed); len(built) == len(needed) {
		if found, err := search.find(ctx, built); err == nil {
			return found, nil
		}
	}
	task, err := t.preparation.begin(ctx, needed...)
	if err != nil {
		return catalog.Template{}, err
	}
	defer task.end()
	found, err := search.find(ctx, task.images)
	if !errors.Is(err, catalog.ErrNotFound) {
		return found, err
	}
	return search.make(ctx, task)
}

// builtInFor returns which of image.Names a spawn of a name starts from, or "" for a stored image. A
// stored image may take the name of any built-in image but the default.
func (t *Templates) builtInFor(ctx context.Context, name string) (string, error) {
	switch {
	case name == image.DefaultName || name == AccountImage:
		return image.DefaultName, nil
	case !IsBuiltIn(name):
		return "", nil
	}
	_, err := findImage(ctx, t.repo, name)
	if api.CodeOf(err) == api.CodeNotFound {
		return name, nil
	}
	return "", err
}

// templateSearch finds or makes the template of one image in one shape.
type templateSearch struct {
	templates *Templates
	name      string
	shape     api.Shape
	builtIn   string // As builtInFor returns it.
	noService bool   // The template is to have no running service, whatever the image says.

	// find sets these.
	source *image.Image     // The image as Ramet built it, or nil for a stored image.
	disk   catalog.Template // The image as a disk. Its ID is empty if it is not stored yet.
}

// find fails with catalog.ErrNotFound if the image is yet to be stored or booted.
func (s *templateSearch) find(ctx context.Context, built builtImages) (booted catalog.Template, err error) {
	r := s.templates.repo
	s.source = built[s.builtIn]
	if s.source == nil {
		s.disk, err = findImage(ctx, r, s.name)
	} else {
		s.disk, err = r.Catalog.Template(ctx, diskID(s.source.ID))
		s.disk.Image = settingsOfBuilt(s.name, s.source.Config)
	}
	if err != nil {
		return booted, err
	}
	booted, err = r.Catalog.Template(ctx, s.id(built.kernel()))
	booted.Image = s.disk.Image
	return booted, err
}

// settingsOfBuilt returns the settings of an image that Ramet builds.
func settingsOfBuilt(name string, c image.Config) catalog.Image {
	if name == AccountImage {
		c.User = account
	}
	return catalog.Image{Name: name, Env: c.Env, WorkDir: c.WorkDir, User: c.User, Service: c.Service, Started: c.Started}
}

// make stores the image if need be, and boots it. It follows a call of find.
func (s *templateSearch) make(ctx context.Context, task *task) (catalog.Template, error) {
	if s.disk.ID == "" {
		task.showTemplateStep("storing the image", 0)
		if err := s.storeDisk(ctx); err != nil {
			return catalog.Template{}, fmt.Errorf("store the image: %w", err)
		}
	}
	var held repo.Holds
	defer held.Release()
	if err := s.templates.repo.HoldTemplate(ctx, &s.disk, &held); err != nil {
		return catalog.Template{}, err
	}
	booted, err := s.bootDisk(ctx, task)
	if err != nil {
		return catalog.Template{}, fmt.Errorf("boot the image: %w", err)
	}
	booted.Image = s.disk.Image
	return booted, nil
}

func (s *templateSearch) storeDisk(ctx context.Context) error {
	r := s.templates.repo
	held, err := r.ImportDisk(ctx, s.source.RootFS)
	if err != nil {
		return err
	}
	defer held.Release()
	s.disk.ID = diskID(s.source.ID)
	s.disk.Build = s.source.ID
	s.disk.Disk = held.Volume()
	return r.AddTemplate(ctx, s.disk)
}

// bootDisk boots and records the template. The caller holds s.disk's volume.
func (s *templateSearch) bootDisk(ctx context.Context, task *task) (booted catalog.Template, err error) {
	r, booter, kernel := s.templates.repo, s.templates.booter, task.images.kernel()
	task.showTemplateStep("booting the image, once for this shape", 1)
	booted.ID = s.id(kernel)
	booted.Build = s.disk.Build
	booted.Agent = booter.agent.digest
	job := bootJob{
		kernel: kernel,
		shape:  s.shape,
		disk:   s.disk.Disk,
		use:    func(m vmhost.VM) error { return s.setUp(ctx, m, kernel) },
		record: func(c machine.Commit) error {
			booted.Machine = c.Machine
			return r.AddTemplate(ctx, booted)
		},
	}
	if s.startsService() {
		job.rules = booter.rules.Current()
		job.use = func(m vmhost.VM) error {
			if err := s.setUp(ctx, m, kernel); err != nil {
				return err
			}
			task.showTemplateStep("starting the image's service, once for this shape", 1)
			if err := booter.StartService(ctx, m, s.disk.Image, nil); err != nil {
				return err
			}
			// Every fork would otherwise write out, and store again, what the service wrote as it started.
			return m.Sync(ctx)
		}
	}
	err = booter.boot(ctx, job)
	return booted, err
}

func (s *templateSearch) startsService() bool { return s.disk.Image.Started && !s.noService }

// setUp does in the booted guest all that its template is to hold.
func (s *templateSearch) setUp(ctx context.Context, m vmhost.VM, kernel *image.Image) error {
	booter := s.templates.booter
	if s.name == AccountImage {
		// The first command starts the image's init, whose services need the certificates.
		if err := booter.giveCertificates(ctx, m); err != nil {
			return err
		}
		if err := m.Run(guestproto.Start{Line: addAccount, Env: kernel.Config.Env, Cwd: "/"}); err != nil {
			return err
		}
	}
	if _, err := booter.prepareGuest(ctx, m, kernel, s.shape); err != nil {
		return err
	}
	if s.source == nil || !s.source.Config.Display {
		return nil
	}
	// A template whose display failed to start would leave every spawn without one.
	_, err := m.Desktop().Screenshot(ctx)
	return err
}

// id returns the id of the booted template. It has a suffix if the boot does more than prepareGuest.
func (s *templateSearch) id(kernel *image.Image) string {
	id := s.templates.bootedID(kernel, s.disk.Build, s.shape)
	if s.name == AccountImage {
		id += "+" + account
	}
	if s.startsService() {
		id += s.templates.serviceSuffix(s.disk.Image)
	}
	return id
}

// startedMark is in the id of each template whose image's service runs.
const startedMark = "+started-"

// serviceSuffix names all that makes one start of a service differ from another on the same disk.
func (t *Templates) serviceSuffix(img catalog.Image) string {
	// Strings and numbers can always be encoded.
	settings, _ := json.Marshal([]any{img.Service, img.Shell, img.User, img.WorkDir, img.Environment(t.booter.rules.Placeholders())})
	return startedMark + digest(settings)
}

// diskID returns the id of the template that holds the disk of an image which Ramet builds.
func diskID(build string) string { return "disk-" + build }

// bootedID names all that makes one boot of a build differ from another. The kernel is always that
// of the default image.
func (t *Templates) bootedID(kernel *image.Image, build string, shape api.Shape) string {
	var fingerprint api.Fingerprint
	if driver, err := t.booter.host.Booter(shape); err == nil {
		fingerprint = driver.Fingerprint
	}
	shape.Dedicated = false
	// With other certificates than its template's, every spawn would have to install them.
	trusted := t.booter.trust.Certificates().Digest()
	return "booted-" + digest(fmt.Appendln(nil, kernel.ID, build, t.booter.agent.digest, shape, fingerprint, trusted))
}
