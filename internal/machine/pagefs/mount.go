// Package pagefs shows volumes as files, which is all that an unpatched VMM
// needs. Memory is a read-only file that forks of one commit share. A disk is a
// file for each VM, whose writes gather in an overlay.
//
// This process must never use those files itself. If it were killed while one
// of its threads waited for an answer from another, it could never end.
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

// FS is a FUSE file system that no other program stumbles on, and of which a
// crash leaves nothing behind. It is mounted in a namespace of its own where this
// process may make one, and otherwise nowhere.
type FS struct {
	dir        *os.File
	namespace  *os.File // nil if it is mounted nowhere
	files      *table
	served     chan struct{}
	prefetcher *prefetcher
}

// Check returns an *api.Error if this host cannot mount.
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

// Mount starts the file system. It needs the folder at as a mount point.
func Mount(ctx context.Context, at string) (*FS, error) {
	if err := Check(); err != nil {
		return nil, err
	}
	_ = detach(ctx, at) // there is a mount only after a crash in that moment
	if err := os.MkdirAll(at, 0o700); err != nil {
		return nil, err
	}
	f := &FS{files: newTable(), served: make(chan struct{})}
	var err error
	onSpareThread(func() {
		if unix.Unshare(unix.CLONE_NEWNS) == nil {
			// The host's unmounts still reach it, so that it keeps no disk busy.
			if err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err == nil {
				f.namespace, err = os.Open("/proc/thread-self/ns/mnt")
			}
		}
		if err == nil {
			err = f.mount(ctx, at)
		}
	})
	if err == nil {
		f.prefetcher, err = startPrefetcher(ctx, f.dir)
	}
	if err != nil {
		_, _ = f.dir.Close(), f.namespace.Close() // harmless for nil
		return nil, err
	}
	f.files.reader.Store(f.prefetcher.pid)
	return f, nil
}

// onSpareThread calls do on a thread that then ends, with whatever do changed in it.
func onSpareThread(do func()) {
	var thread sync.WaitGroup
	thread.Go(func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			do()
			return
		}
		defer runtime.UnlockOSThread() // the first thread never ends
		onSpareThread(do)
	})
	thread.Wait()
}

func (f *FS) mount(ctx context.Context, at string) error {
	server, err := fuse.NewServer(f.files, at, &fuse.MountOptions{
		AllowOther: f.namespace != nil, // VMMs then have uids of their own
		FsName:     "ramet", Name: "ramet", MaxWrite: 1 << 20, MaxBackground: 256,
		DisableXAttrs: true, DisableSplice: true, ExplicitDataCacheControl: true,
	})
	if err != nil {
		return api.Errorf(api.CodeHostUnsupported, "cannot mount FUSE at %s: %v", at, err).
			WithHint("A container needs `--cap-add SYS_ADMIN`. On Ubuntu, keep RAMET_HOME under your home folder or /tmp.")
	}
	go func() {
		defer close(f.served)
		server.Serve()
	}()
	// O_PATH asks nothing of the file system, as os.Open would.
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

func detach(ctx context.Context, at string) error {
	if out, err := exec.CommandContext(context.WithoutCancel(ctx), mountTool, "-u", "-z", "--", at).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", mountTool, err, out)
	}
	return nil
}

// Dir is the folder that holds the files, for a jail to take them from. It cannot be
// listed, and the names in it cannot be guessed.
func (f *FS) Dir() *os.File { return f.dir }

// Namespace is the mount namespace that has Dir, or nil.
func (f *FS) Namespace() *os.File { return f.namespace }

// Close ends the file system, once every process that used it has ended.
func (f *FS) Close() error {
	f.prefetcher.stop()
	err := f.dir.Close()
	_ = f.namespace.Close() // harmless for nil
	<-f.served
	return err
}
