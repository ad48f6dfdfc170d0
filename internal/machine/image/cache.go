package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
)

// image returns a flavor's image from the cache, and builds it first if it is not there.
func (h host) image(ctx context.Context, f flavor, cacheDir string, report func(Progress)) (*Image, error) {
	if img, err := f.cached(cacheDir); img != nil || err != nil {
		return img, err
	}
	if err := h.check(); err != nil {
		return nil, err
	}
	if err := h.checkMirror(); err != nil {
		return nil, err
	}
	if report == nil {
		report = func(Progress) {}
	}
	img, err := h.buildOnce(ctx, f, cacheDir, report)
	switch {
	case err == nil || api.CodeOf(err) != "":
		return img, err
	case ctx.Err() != nil:
		return nil, fmt.Errorf("build the %s image: %w", f.name, ctx.Err())
	default:
		return nil, api.Errorf(api.CodeImageBuildFailed, "build the %s image: %v", f.name, err).
			WithHint("Check that a Debian mirror can be reached (RAMET_DEBIAN_MIRROR names another) "+
				"and that %s and %s are writable with %s free, then try again. "+
				"docs/reference/images.md lists what a build needs.", h.tempDir, cacheDir, f.space)
	}
}

// buildOnce takes the flavor's lock, and then builds and publishes the image, unless another
// process has built it meanwhile.
func (h host) buildOnce(ctx context.Context, f flavor, cacheDir string, report func(Progress)) (*Image, error) {
	dir, err := f.dir(cacheDir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(dir+".lock", os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	waiting := func() { report(Progress{Step: "waiting for another build", Total: len(steps)}) }
	if err := flock(ctx, lock, waiting); err != nil {
		return nil, err
	}
	if img, err := f.cached(cacheDir); img != nil || err != nil {
		return img, err
	}

	b := &build{flavor: f, host: h, lock: lock, report: report, out: dir + ".partial", scratchLink: dir + ".scratch"}
	if err := b.clean(ctx); err != nil {
		return nil, err
	}
	err = b.run(ctx)
	if err == nil {
		err = publish(b.out, dir)
	}
	// If this fails, the next build tries again and reports the failure.
	_ = b.clean(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	return f.load(dir)
}

// flock locks f until it is closed, and calls waiting first if another holds
// the lock. It polls because a blocking flock cannot be cancelled.
func flock(ctx context.Context, f *os.File, waiting func()) error {
	for first := true; ; first = false {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		if first {
			waiting()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// publish syncs the folder from and all in it, and then renames it to dir.
func publish(from, dir string) error {
	err := filepath.WalkDir(from, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return syncPath(path)
	})
	if err != nil {
		return err
	}
	// If dir exists, it holds only the remains of a damaged image.
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Rename(from, dir); err != nil {
		return err
	}
	return syncPath(filepath.Dir(dir))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
