package engine

import (
	"archive/tar"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// boot is runAside for a new machine, with an image's kernel on any disk, which
// it grows to the shape's. Without use, it readies the machine for commands. One with
// a GPU is recorded as it is before its boot, which its branch does.
func (o *Org) boot(ctx context.Context, kernel *image.Image, shape api.Shape, disk store.Volume,
	use func(VM) error, record func(machine.Commit) error,
) error {
	if disk.Size > shape.DiskBytes {
		return errShrink(disk.Size, shape.DiskBytes)
	}
	grown, err := o.hold(func(w *store.Writer) (store.Volume, error) { return w.Grow(disk, shape.DiskBytes) })
	if err != nil {
		return err
	}
	defer grown.Release()
	if shape.GPU {
		c, err := o.unbooted(shape, grown.Volume())
		if err != nil {
			return err
		}
		return record(c)
	}
	cfg, err := o.bootConfig(kernel, shape, grown.Volume())
	if err != nil {
		return err
	}
	if use == nil {
		use = func(m VM) error { return ready(ctx, m, kernel, shape) }
	}
	return o.runAside(ctx, cfg, use, record)
}

func (o *Org) bootConfig(kernel *image.Image, shape api.Shape, disk store.Volume) (machine.Config, error) {
	driver, err := o.cfg.Host.Booter(shape)
	if err != nil {
		return machine.Config{}, err
	}
	modules := driver.Modules
	if shape.Nested {
		modules = slices.Concat(modules, []string{"kvm_intel", "kvm_amd"})
	}
	initramfs, err := o.cfg.Builds.Initramfs(kernel, o.cfg.Agent, modules...)
	return machine.Config{
		From: catalog.Machine{Shape: shape, Disk: disk}, Boot: &vm.Boot{Kernel: kernel.Kernel, Initramfs: initramfs}, Link: guestlink.NewState(),
	}, err
}

// awaitSystemd waits for the basic system, however slow the host. It does not wait
// long for services, which may need the network that a machine gets only with its branch.
const awaitSystemd = `command -v systemctl && until [ -S /run/systemd/private ]; do sleep 0.5; done &&
	systemctl start basic.target; timeout 60 systemctl is-system-running --wait`

// startDesktop fails in an image that has none.
const startDesktop = "[ -x /usr/local/bin/ramet-desktop ] && timeout 300 /usr/local/bin/ramet-desktop"

// ready leaves the shell in the page cache, and nothing for the guest to write
// back later, which every fork would store again.
func ready(ctx context.Context, m VM, kernel *image.Image, shape api.Shape) error {
	ctx, cancel := context.WithTimeout(ctx, vm.Patience)
	defer cancel()
	if err := addModules(ctx, m, kernel); err != nil {
		return err
	}
	if shape.GPU {
		_ = m.Link().Run(ctx, guestproto.Start{Line: loadDrivers, Env: kernel.Config.Env}) // its user may bring them later
	}
	line := "true"
	if shape.Init {
		line = awaitSystemd
	}
	_ = m.Link().Run(ctx, guestproto.Start{Line: line, Env: kernel.Config.Env}) // an image need not have a shell
	if m.Link().Run(ctx, guestproto.Start{Line: startDesktop, Env: kernel.Config.Env}) == nil {
		_ = m.Desktop().Settle(ctx) // a machine whose display is broken still runs commands
	}
	return m.Sync(ctx)
}

// addModules installs the kernel's modules on a disk that lacks them.
func addModules(ctx context.Context, m VM, kernel *image.Image) error {
	dir := "/lib/modules/" + filepath.Base(kernel.Modules())
	err := m.Link().Do(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpStat, Path: dir + "/modules.dep"},
		Receive: func(j *guestproto.Job) error { return j.EachEntry(func(*guestproto.Entry) error { return nil }) },
	})
	if api.CodeOf(err) != api.CodeNotFound {
		return m.Err() // a disk with no place for them still runs commands
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(tarOf(w, kernel.Modules())) }()
	return m.Link().Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpUnpack, Path: dir}, Send: func(j *guestproto.Job) error {
		_, err := archive.Send(j, r, archive.Options{})
		return err
	}})
}

func tarOf(to io.Writer, dir string) error {
	w := tar.NewWriter(to)
	if err := w.AddFS(os.DirFS(dir)); err != nil {
		return err
	}
	return w.Close()
}

// runAside starts a machine that belongs to no branch and has no network, calls
// use, and ends the machine: with a commit, unless record is nil.
func (o *Org) runAside(ctx context.Context, cfg machine.Config, use func(VM) error, record func(machine.Commit) error) error {
	cfg.Store, cfg.Hostname, cfg.Log, cfg.Ended = o.store, cmp.Or(cfg.Hostname, "ramet"), cmp.Or[guestlink.Log](cfg.Log, guestlink.Discard{}), func() {}
	m, err := o.cfg.Host.Start(ctx, cfg)
	if err != nil {
		return err
	}
	defer m.Kill()
	defer context.AfterFunc(ctx, m.Kill)()
	if err = m.Ready(ctx); err == nil {
		err = use(m)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), m.Err(), err)
	}
	if record == nil {
		return nil
	}
	m.Link().Freeze()
	return m.Commit(machine.CommitOptions{Last: true}, record)
}
