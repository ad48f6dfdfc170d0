// Package pagefs shows stored volumes as files through FUSE, so that an unpatched VMM can use them.
// A VM's memory is a read-only file, which all forks of one commit share. Its disk is a file of its
// own, whose writes gather in an overlay.
//
// Start at FS, in mount.go. table.go keeps the files, and fuse.go answers the kernel. disk.go is
// the overlay, and cut.go moves the overlay to the store.
//
// This process must never use the files itself. If it were killed while one of its threads waited
// for an answer from another, it could never end.
package pagefs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
)

const (
	mountTool  = "fusermount3"
	fuseDevice = "/dev/fuse"
)

// FS is a mounted FUSE file system that other programs cannot see, and of which a crash leaves
// nothing behind. If this process may make a mount namespace, the FS is mounted in one of its own.
// Otherwise it is detached right after it is mounted, and is reachable only through Dir.
type FS struct {
	dir *os.File
	// namespace is nil if the mount is detached.
	namespace *os.File
	files     *table
	// served is closed once the FUSE server has stopped.
	served     chan struct{}
	prefetcher *prefetcher
}

// Check returns an *api.Error if this host cannot mount FUSE.
func Check() error { return check(fuseDevice) }

func check(device string) error {
	if _, err := exec.LookPath(mountTool); err != nil {
		return api.Errorf(api.CodeMissingTool, "%s was not found", mountTool).
			WithHint("Install FUSE 3: `sudo apt-get install fuse3` on Debian or Ubuntu.")
	}
	switch err := unix.Access(device, unix.R_OK|unix.W_OK); {
	case errors.Is(err, fs.ErrNotExist):
		return api.Errorf(api.CodeHostUnsupported, "%s does not exist", device).
			WithHint("Run `sudo modprobe fuse`. A container needs `--device /dev/fuse --cap-add SYS_ADMIN`.")
	case err != nil:
		return api.Errorf(api.CodeHostUnsupported, "%s does not open: %v", device, err).
			WithHint("Run `sudo chmod 666 %s`, which is its usual mode.", device)
	}
	return nil
}

// Mount starts the file system. It makes the folder at, and uses it as the mount point. The caller
// must close the FS.
func Mount(ctx context.Context, at string) (*FS, error) {
	if err := Check(); err != nil {
		return nil, err
	}
	// A mount is left here only if an earlier process crashed between mounting and detaching.
	_ = detach(ctx, at)
	if err := os.MkdirAll(at, 0o700); err != nil {
		return nil, err
	}
	f := &FS{files: newTable(), served: make(chan struct{})}
	if err := f.start(ctx, at); err != nil {
		// Closing a nil file is harmless.
		_ = f.dir.Close()
		_ = f.namespace.Close()
		return nil, err
	}
	return f, nil
}

func (f *FS) start(ctx context.Context, at string) (err error) {
	onDisposableThread(func() {
		f.namespace, err = enterNewNamespace()
		if err == nil {
			err = f.mount(ctx, at)
		}
	})
	if err != nil {
		return err
	}
	f.prefetcher, err = startPrefetcher(ctx, f.dir)
	if err != nil {
		return err
	}
	f.files.readerPID.Store(f.prefetcher.pid)
	return nil
}

// enterNewNamespace moves the calling thread into a new mount namespace, and returns that. It
// returns nil, and no error, if this process may not make one.
func enterNewNamespace() (*os.File, error) {
	if unix.Unshare(unix.CLONE_NEWNS) != nil {
		return nil, nil
	}
	// With MS_SLAVE the namespace still follows the host's unmounts, and so keeps no disk busy.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, err
	}
	return os.Open("/proc/thread-self/ns/mnt")
}

// onDisposableThread calls do on a thread that ends afterwards, so do may change the thread's own
// state.
func onDisposableThread(do func()) {
	var thread sync.WaitGroup
	thread.Go(func() {
		// Go ends a thread whose goroutine returns while it is locked to it.
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			do()
			return
		}
		// This is the main thread, which never ends. Keep it occupied, so that the next goroutine
		// gets another.
		defer runtime.UnlockOSThread()
		onDisposableThread(do)
	})
	thread.Wait()
}

// mount mounts the file system, starts its server, and opens f.dir.
func (f *FS) mount(ctx context.Context, at string) error {
	server, err := fuse.NewServer(f.files, at, &fuse.MountOptions{
		// A daemon that may make a namespace also runs its VMMs under other uids.
		AllowOther:               f.namespace != nil,
		FsName:                   "ramet",
		Name:                     "ramet",
		MaxWrite:                 1 << 20,
		MaxBackground:            256,
		DisableXAttrs:            true,
		DisableSplice:            true,
		ExplicitDataCacheControl: true,
	})
	if err != nil {
		return api.Errorf(api.CodeHostUnsupported, "cannot mount FUSE at %s: %v", at, err).
			WithHint("A container needs `--cap-add SYS_ADMIN`. On Ubuntu, keep RAMET_HOME under your home folder or /tmp.")
	}
	go func() {
		defer close(f.served)
		server.Serve()
	}()
	// Unlike os.Open, an open with O_PATH sends no request to the file system.
	fd, err := unix.Open(at, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		f.dir = os.NewFile(uintptr(fd), "pagefs")
	}
	if f.namespace == nil {
		err = errors.Join(err, detach(ctx, at))
	}
	if err != nil {
		return fmt.Errorf("open the FUSE mount: %w", err)
	}
	return nil
}

// detach unmounts lazily, so the file system lives on for those who have it open.
func detach(ctx context.Context, at string) error {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), mountTool, "-u", "-z", "--", at)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", mountTool, err, out)
	}
	return nil
}

// Dir returns the folder that holds the files, from which a VMM's jail takes them. The folder
// cannot be listed, and the names in it cannot be guessed.
func (f *FS) Dir() *os.File { return f.dir }

// Namespace returns the mount namespace in which Dir is mounted, or nil if the mount is detached.
func (f *FS) Namespace() *os.File { return f.namespace }

// Close ends the file system. It waits until every process that has one of the files open has
// ended.
func (f *FS) Close() error {
	f.prefetcher.stop()
	err := f.dir.Close()
	// Closing a nil file is harmless.
	_ = f.namespace.Close()
	<-f.served
	return err
}
