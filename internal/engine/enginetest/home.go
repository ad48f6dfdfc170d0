package enginetest

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

// Home is what an engine stores: pages and output in memory, and a catalog in a temporary file.
type Home struct {
	Files *vfstest.FS
	// dir is the real folder that holds the catalog.
	dir string
	// orgs is the path in Files under which each org has its folder.
	orgs string
}

// masterKey is all zeros, and encrypts every Home.
var masterKey seal.Key

// NewHome returns an empty Home, which is removed at the end of the test.
func NewHome(t testing.TB) *Home {
	h := &Home{Files: vfstest.New(), dir: memoryDir(t)}
	h.orgs = filepath.Join(h.dir, "orgs")
	empty, err := emptyCatalog()
	Must(t, err)
	Must(t, os.WriteFile(h.catalogPath(), empty, 0o600))
	return h
}

// memoryDir is like t.TempDir, but the folder is on a tmpfs, where SQLite's syncs cost nothing.
func memoryDir(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "enginetest-")
	Must(t, err)
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })
	return dir
}

// emptyCatalog returns the bytes of a catalog that is migrated and has no other content. It is made
// only once, since the migrations take longer than most tests.
var emptyCatalog = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "enginetest-")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "catalog.db")
	rows, err := catalog.OpenSQLite(context.Background(), path, masterKey)
	if err == nil {
		err = rows.Close()
	}
	data, readErr := os.ReadFile(path)
	return data, errors.Join(err, readErr, os.RemoveAll(dir))
})

func (h *Home) catalogPath() string { return filepath.Join(h.dir, "catalog.db") }

// config returns the settings of an engine on the home. The caller closes its Catalog.
func (h *Home) config(t testing.TB, host *Host) engine.Config {
	rows, err := catalog.OpenSQLite(context.Background(), h.catalogPath(), masterKey)
	Must(t, err)
	rootFS := filepath.Join(h.dir, "rootfs")
	Must(t, os.WriteFile(rootFS, make([]byte, store.PageSize), 0o600))
	// The reserve's folder does not exist, which makes the free space count as unlimited.
	space := &vfs.Space{Reserve: filepath.Join(h.dir, "absent", "reserve")}
	openFiles := func(string) (repo.Files, error) { return meteredFS{h.Files}, nil }
	return engine.Config{
		Host:       host,
		Network:    &network.Host{},
		Builds:     EmptyBuilds(rootFS),
		Agent:      os.DevNull,
		Catalog:    rows,
		Pages:      store.NewCache(0),
		Dir:        h.orgs,
		Deployment: engine.SingleHost{Dir: h.orgs, OpenFiles: openFiles},
		Admission:  admission.Config{Overcommit: admission.Overcommit{CPU: 1000, Memory: 1000}, Space: space},
		LendPort:   func(context.Context, int) bool { return true },
		Log:        slog.New(slog.DiscardHandler),
	}
}

// meteredFS adds the Bytes method that repo.Files needs to a file system in memory.
type meteredFS struct{ *vfstest.FS }

func (m meteredFS) Bytes() int64 { return m.Size() }

// EmptyBuilds returns a boot.Builds that builds nothing. Its default image is the file at rootFS, and
// it has no other image.
func EmptyBuilds(rootFS string) boot.Builds {
	return builds{&image.Image{Name: image.DefaultName, ID: "00", RootFS: rootFS}}
}

type builds struct{ image *image.Image }

func (b builds) Build(_ context.Context, name string, _ func(image.Progress)) (*image.Image, error) {
	if name != b.image.Name {
		return nil, errors.ErrUnsupported
	}
	return b.image, nil
}

func (b builds) Cached(name string) (*image.Image, error) {
	if name != b.image.Name {
		return nil, nil
	}
	return b.image, nil
}

func (builds) Initramfs(*image.Image, string, ...string) ([]byte, error) { return nil, nil }
