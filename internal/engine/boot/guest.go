package boot

import (
	"archive/tar"
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file has what is done inside a guest that has just booted.

const (
	// awaitSystemd waits for the basic system, however slow the host. It does not wait long for
	// services, since they may need the network, which a machine gets only with its branch.
	awaitSystemd = `command -v systemctl && until [ -S /run/systemd/private ]; do sleep 0.5; done &&
	systemctl start basic.target; timeout 60 systemctl is-system-running --wait`
	// startDesktop fails in an image that has no desktop.
	startDesktop = "[ -x /usr/local/bin/ramet-desktop ] && timeout 300 /usr/local/bin/ramet-desktop"
	// loadDrivers does for the devices behind the guest's PCI ports what udev would.
	loadDrivers = "modprobe -abq $(cat /sys/bus/pci/devices/0000:0[!0]:*/modalias)"
)

// prepareGuest makes a guest ready for commands. It leaves the shell in the page cache, and nothing
// for the guest to write back later, which every fork would store again.
func (b *Booter) prepareGuest(ctx context.Context, m vmhost.VM, kernel *image.Image, shape api.Shape) (Unmounted, error) {
	ctx, cancel := context.WithTimeout(ctx, vm.Timeout)
	defer cancel()
	run := func(line string) error {
		return m.Link().Run(ctx, guestproto.Start{Line: line, Env: kernel.Config.Env})
	}
	if err := b.giveCertificates(ctx, m); err != nil {
		return nil, err
	}
	if err := addModules(ctx, m, kernel); err != nil {
		return nil, err
	}
	// An init's services must find their volumes as they start.
	isEarly := func(a catalog.Attachment) bool { return !shape.Init || !isUnderInitsTmpfs(a) }
	early, err := mountVolumes(ctx, m, isEarly)
	if err != nil {
		return nil, err
	}
	// None of these steps has to succeed. The user may bring a GPU's drivers later, an image need not
	// have a shell, and a machine whose display is broken still runs commands.
	if shape.GPU {
		_ = run(loadDrivers)
	}
	if shape.Init {
		_ = run(awaitSystemd)
	} else {
		_ = run("true")
	}
	if run(startDesktop) == nil {
		_ = m.Desktop().Settle(ctx)
	}
	late, err := mountVolumes(ctx, m, func(a catalog.Attachment) bool { return !isEarly(a) })
	if err != nil {
		return nil, err
	}
	return append(early, late...), m.Sync(ctx)
}

// giveCertificates has a guest trust its host's certificates, and its org's authority.
func (b *Booter) giveCertificates(ctx context.Context, m vmhost.VM) error {
	return m.Link().Trust(ctx, b.trust.Certificates())
}

// addModules installs the kernel's modules on a disk that lacks them.
func addModules(ctx context.Context, m vmhost.VM, kernel *image.Image) error {
	dir := "/lib/modules/" + filepath.Base(kernel.Modules())
	err := m.Link().Do(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpStat, Path: dir + "/modules.dep"},
		Receive: func(j *guestproto.Job) error { return j.EachEntry(func(*guestproto.Entry) error { return nil }) },
	})
	if api.CodeOf(err) != api.CodeNotFound {
		// Either the modules are there, or the disk has no place for them and runs commands without.
		return m.Err()
	}
	r, w := io.Pipe()
	defer r.Close()
	// Closing the reader ends this goroutine.
	go func() { w.CloseWithError(writeTar(w, kernel.Modules())) }()
	return m.Link().Do(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpUnpack, Path: dir},
		Send: func(j *guestproto.Job) error {
			_, err := archive.Send(j, r, archive.Options{})
			return err
		},
	})
}

func writeTar(to io.Writer, dir string) error {
	w := tar.NewWriter(to)
	if err := w.AddFS(os.DirFS(dir)); err != nil {
		return err
	}
	return w.Close()
}
