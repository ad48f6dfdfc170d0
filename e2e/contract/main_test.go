// Package contract tests what every driver must do. It runs real VMs on the real store and FUSE
// files, with the driver that the environment selects. Start with guest_test.go, which has the
// helpers that every test uses.
package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/daemon"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

var (
	binDir   = flag.String("bin", "", "a folder with ramet-guest, to use instead of building it")
	storeDir = flag.String("store", "", "a folder in which to keep the stored image for later runs")
	soak     = flag.Bool("soak", false, "run the long tests, and the others at their full sizes")

	config daemon.Config
	host   machine.Host
	driver vm.Info
	img    *image.Image
	pages  *store.Store
	rootFS store.Volume

	// readDelay is added to every read of the store's files.
	readDelay atomic.Int64
	// appended counts the bytes written to the store's files.
	appended atomic.Int64
)

// slowFS is the real file system, with readDelay and appended applied to the files that it creates.
type slowFS struct{ vfs.OS }

type slowFile struct{ vfs.File }

func (s slowFS) Create(path string) (vfs.File, error) {
	f, err := s.OS.Create(path)
	return slowFile{f}, err
}

func (f slowFile) ReadAt(p []byte, off int64) (int, error) {
	time.Sleep(time.Duration(readDelay.Load()))
	return f.File.ReadAt(p, off)
}

func (f slowFile) Write(p []byte) (int, error) {
	appended.Add(int64(len(p)))
	return f.File.Write(p)
}

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		os.Exit(m.Run())
	}
	code, err := run(context.Background(), m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(ctx context.Context, m *testing.M) (code int, err error) {
	dir, err := os.MkdirTemp("", "ramet-contract-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if config, err = daemon.FromEnv("test"); err != nil {
		return 0, err
	}
	config.Home = dir
	config.Agent = filepath.Join(*binDir, "ramet-guest")
	if *binDir == "" {
		config.Agent = filepath.Join(dir, "ramet-guest")
		build := exec.CommandContext(ctx, "go", "build", "-o", config.Agent, "../../cmd/ramet-guest")
		if out, err := build.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("build the agent: %w\n%s", err, out)
		}
	}
	drivers, err := config.Drivers(ctx)
	if err != nil {
		return 0, err
	}
	host.Kernels = machine.NewKernels()
	host.HangLimit = config.HangLimit
	host.Network = network.NewHost(config.NameServer, false)
	host.Drivers = drivers.All[:1]
	driver = host.Drivers[0].Info()
	fmt.Printf("driver: %+v\n", driver.Fingerprint)
	if img, err = image.Default(ctx, config.Cache, nil); err != nil {
		return 0, err
	}
	if host.Files, err = pagefs.Mount(ctx, filepath.Join(dir, "mnt")); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, host.Files.Close()) }()
	if pages, rootFS, err = openStore(ctx, cmp.Or(*storeDir, filepath.Join(dir, "store"))); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, pages.Close()) }()
	return m.Run(), nil
}

// openStore returns a store and the image's disk in it. It imports the image unless an earlier run
// did.
func openStore(ctx context.Context, dir string) (s *store.Store, disk store.Volume, err error) {
	s, err = store.Open(slowFS{}, filepath.Join(dir, "packs"), seal.Key{}, store.NewCache(store.DefaultCacheBytes))
	if err != nil {
		return nil, disk, err
	}
	note := filepath.Join(dir, "disk.json")
	if text, err := os.ReadFile(note); err == nil {
		err = json.Unmarshal(text, &disk)
		return s, disk, err
	}
	w := s.NewWriter()
	defer w.Close()
	if disk, err = w.Import(ctx, img.RootFS); err == nil {
		disk, err = w.Grow(disk, diskBytes)
	}
	text, _ := json.Marshal(disk)
	return s, disk, errors.Join(err, w.Sync(), os.WriteFile(note, text, 0o600))
}

const diskBytes = 10 << 30

var (
	small = api.Shape{VCPU: 1, MaxVCPU: 2, MemoryBytes: 512 << 20, MaxMemoryBytes: 1 << 30, DiskBytes: diskBytes}
	// large has memory on both sides of the hole below 4 GiB.
	large = api.Shape{VCPU: 1, MaxVCPU: 1, MemoryBytes: 5 << 30, MaxMemoryBytes: 5 << 30, DiskBytes: diskBytes}
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
