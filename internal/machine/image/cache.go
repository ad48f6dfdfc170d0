package image

import (
	"cmp"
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

func (h host) image(ctx context.Context, f flavor, cacheDir string, report func(Progress)) (*Image, error) {
	if img, err := f.cached(cacheDir); img != nil || err != nil {
		return img, err
	}
	if err := cmp.Or(h.check(), h.checkMirror()); err != nil {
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
			WithHint("Check that a Debian mirror can be reached (RAMET_DEBIAN_MIRROR names another) and that %s and %s are writable with %s free, then try again. docs/image.md lists what a build needs.", h.tempDir, cacheDir, f.space)
	}
}

// buildOnce builds and publishes the image, unless another process has by the
// time the lock is free.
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
	// What this fails to remove, the next build finds and reports.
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

// publish makes the folder from durable, then renames it to dir.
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
	// Only the remains of an image can be here.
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
