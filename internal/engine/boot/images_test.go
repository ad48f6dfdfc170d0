package boot_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

// savedImage returns what `docker save` writes for an image app:v1, whose user is app and whose one
// file /note has the given text.
func savedImage(t *testing.T, text string) io.Reader {
	return savedImageWith(t, text, v1.Config{User: "app"})
}

func savedImageWith(t *testing.T, text string, config v1.Config) io.Reader {
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	Must(t, w.WriteHeader(&tar.Header{Name: "note", Mode: 0o644, Size: int64(len(text))}))
	_, err := io.WriteString(w, text)
	Must(t, err)
	Must(t, w.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil })
	Must(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64", Config: config})
	Must(t, err)
	image, err = mutate.AppendLayers(image, layer)
	Must(t, err)
	var saved bytes.Buffer
	Must(t, tarball.Write(name.MustParseReference("app:v1"), image, &saved))
	return &saved
}

func TestALoadedImageIsSpawnedAndItsBranchesOutliveIt(t *testing.T) {
	host := &watchedHost{}
	spool := t.TempDir()
	// Storing an image runs mke2fs, so this test is on the real clock.
	r := Open(t, NewHome(t), host.install, func(cfg *engine.Config) { cfg.Dir = spool })
	loaded, err := r.Images.Load(r.Ctx, "", savedImage(t, "first\n"))
	Must(t, err)
	Equal(t, "the name", loaded.Name, "app:v1")
	_, err = r.Images.Load(r.Ctx, "twin", savedImage(t, "first\n"))
	Must(t, err)
	Equal(t, "boots to store one image under two names", host.boots.Load(), 1)

	// NeedsPull comes first, so that a fault in the lookup cannot send the spawn to a registry.
	needsPull, err := r.Images.NeedsPull(r.Ctx, "docker.io/library/app:v1")
	Must(t, err)
	Equal(t, "another form of the name needs a pull", needsPull, false)
	needsPull, err = r.Images.NeedsPull(r.Ctx, loaded.ID)
	Must(t, err)
	if needsPull {
		t.Fatal("the image is not found by its id")
	}
	b, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{Image: loaded.ID})
	Must(t, err)

	Must(t, r.Images.Remove(r.Ctx, "app:v1"))
	WantCode(t, "a second removal", r.Images.Remove(r.Ctx, "app:v1"), api.CodeNotFound)
	Equal(t, "the twin and its boot", templateCount(r), 2)
	Must(t, r.Images.Remove(r.Ctx, "twin"))
	Equal(t, "templates without an image", templateCount(r), 0)
	r = r.Restart()
	Equal(t, "the branch's file and user", r.Sh(b.ID, "cat /note; whoami"), "first\napp")
}

func TestALayerThatIsNotTheImagesOwnIsRefused(t *testing.T) {
	// The archive has the configuration, and so the id, of one image, and the layer of another.
	var mixed bytes.Buffer
	w := tar.NewWriter(&mixed)
	var layer []byte
	for _, text := range []string{"other\n", "real\n"} {
		files := tar.NewReader(savedImage(t, text))
		for header, err := files.Next(); err == nil; header, err = files.Next() {
			content, err := io.ReadAll(files)
			Must(t, err)
			if strings.HasSuffix(header.Name, ".tar.gz") {
				if layer == nil {
					layer = content
				}
				content = layer
			}
			header.Size = int64(len(content))
			// Of two entries with one name, the last counts.
			Must(t, w.WriteHeader(header))
			_, err = w.Write(content)
			Must(t, err)
		}
	}
	Must(t, w.Close())

	spool := t.TempDir()
	// Storing an image runs mke2fs, so this test is on the real clock.
	r := Open(t, NewHome(t), func(cfg *engine.Config) { cfg.Dir = spool })
	_, err := r.Images.Load(r.Ctx, "mixed", &mixed)
	faulttest.WantRefusal(t, err, api.CodeImageUnavailable, "does not have the digest")
	images, err := r.Images.List(r.Ctx)
	Must(t, err)
	Equal(t, "images", len(images), 0)
}

func TestALoadThatIsRefusedStoresNoImage(t *testing.T) {
	spool := t.TempDir()
	Run(t, func(t *testing.T, r *Rig) {
		for _, bad := range []string{"default", "Not A Name"} {
			_, err := r.Images.Load(r.Ctx, bad, savedImage(t, ""))
			faulttest.WantRefusal(t, err, api.CodeInvalidRequest, "cannot name an image")
		}
		_, err := r.Images.Load(r.Ctx, "app", strings.NewReader("not an image"))
		WantCode(t, "a file that is no image", err, api.CodeImageUnavailable)
		_, err = r.Engine.Orgs.Update(r.Ctx, r.ID, api.OrgSettings{StoredBytes: new(r.Home.Files.Size() + 100)})
		Must(t, err)
		_, err = r.Images.Load(r.Ctx, "app", savedImage(t, ""))
		faulttest.WantRefusal(t, err, api.CodeQuotaExceeded, "the file is larger")
		var small bytes.Buffer
		compressor := gzip.NewWriter(&small)
		_, err = io.Copy(compressor, savedImage(t, strings.Repeat("a", 100)))
		Must(t, err)
		_, err = compressor.Write(make([]byte, 10<<20))
		Must(t, err)
		Must(t, compressor.Close())
		_, err = r.Engine.Orgs.Update(r.Ctx, r.ID, api.OrgSettings{StoredBytes: new(r.Home.Files.Size() + 1<<20)})
		Must(t, err)
		_, err = r.Images.Load(r.Ctx, "app", &small)
		faulttest.WantRefusal(t, err, api.CodeQuotaExceeded, "once decompressed")

		images, err := r.Images.List(r.Ctx)
		Must(t, err)
		Equal(t, "images", len(images), 0)
		left, err := os.ReadDir(spool)
		Must(t, err)
		Equal(t, "uploads that are left", len(left), 0)
	}, func(cfg *engine.Config) { cfg.Dir = spool })
}
