package boot_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/machine/image"
)

// dockerBuilds adds an image docker to the fake builds. Its service is the database.
type dockerBuilds struct {
	boot.Builds
	built atomic.Pointer[image.Image]
}

// install is the Option that gives an engine these builds.
func (b *dockerBuilds) install(cfg *engine.Config) {
	b.Builds = cfg.Builds
	cfg.Builds = b
}

func (b *dockerBuilds) Build(ctx context.Context, name string, report func(image.Progress)) (*image.Image, error) {
	if name != "docker" {
		return b.Builds.Build(ctx, name, report)
	}
	base, err := b.Builds.Build(ctx, image.DefaultName, report)
	if err != nil {
		return nil, err
	}
	b.built.Store(&image.Image{Name: name, ID: "0d", RootFS: base.RootFS, Config: image.Config{Service: database, Started: true}})
	return b.built.Load(), nil
}

func (b *dockerBuilds) Cached(name string) (*image.Image, error) {
	if name != "docker" {
		return b.Builds.Cached(name)
	}
	return b.built.Load(), nil
}

func spawnDocker(r *Rig) string {
	r.T.Helper()
	// NeedsPull comes first, so that a fault in the lookup cannot send the spawn to a registry.
	needsPull, err := r.Images.NeedsPull(r.Ctx, "docker")
	if err != nil || needsPull {
		r.T.Fatalf("docker would be pulled: %v", err)
	}
	b, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{Image: "docker"})
	Must(r.T, err)
	return b.ID
}

func TestABuiltInImageIsKeptWithItsServiceUpUntilThatIsOutdated(t *testing.T) {
	builds := &dockerBuilds{}
	Run(t, func(t *testing.T, r *Rig) {
		wantUp(r, "a spawn", spawnDocker(r), 1)
		Equal(t, "the disk and its boot", templateCount(r), 2)

		changed := *builds.built.Load()
		changed.Config.Env = []string{"NEW=1"}
		builds.built.Store(&changed)
		Equal(t, "templates once the service has other variables", templateCount(r), 1)
		builds.built.Store(nil)
		Equal(t, "templates once the image has left the cache", templateCount(r), 0)
	}, builds.install)
}

func TestABuiltInImageIsDescribedBeforeAndAfterItsBuild(t *testing.T) {
	builds := &dockerBuilds{}
	Run(t, func(t *testing.T, r *Rig) {
		before, err := r.Images.Get(r.Ctx, "docker")
		Must(t, err)
		Equal(t, "it is started, and has a check", before.Started && before.Healthcheck != nil, true)
		Equal(t, "its id before a build", before.ID, "")
		spawnDocker(r)
		after, err := r.Images.Get(r.Ctx, "docker")
		Must(t, err)
		Equal(t, "its id", after.ID, "0d")

		withAccount, err := r.Images.Get(r.Ctx, boot.AccountImage)
		Must(t, err)
		Equal(t, "the name and the user", withAccount.Name+" "+withAccount.User, "default+user user")
	}, builds.install)
}

func TestOnlyAStoredImageOfExactlyItsNameReplacesABuiltInImage(t *testing.T) {
	builds := &dockerBuilds{}
	spool := t.TempDir()
	// Storing an image runs mke2fs, so this test is on the real clock.
	r := Open(t, NewHome(t), builds.install, func(cfg *engine.Config) { cfg.Dir = spool })
	_, err := r.Images.Load(r.Ctx, "docker:latest", savedImage(t, "Docker Hub's\n"))
	Must(t, err)
	WantCode(t, "removing it as docker", r.Images.Remove(r.Ctx, "docker"), api.CodeNotFound)

	own, err := r.Images.Load(r.Ctx, "docker", savedImage(t, "the user's\n"))
	Must(t, err)
	Equal(t, "the name", own.Name, "docker")
	Equal(t, "a spawn", r.Sh(spawnDocker(r), "cat /note"), "the user's")
	Equal(t, "the built-in image was built", builds.built.Load() != nil, false)
}
