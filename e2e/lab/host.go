package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// card is the PCI address of an emulated card that stands in for a GPU. Its function 0 is an NVMe
// drive. Its function 1 cannot be reset, like the sound device of a GPU. The two make one IOMMU
// group.
const card = "0000:01:00"

// setUp is the script that turns the default image into a host for Ramet. $0 is the name of the
// image's folder in the cache.
const setUp = `set -e
mkdir -p /lab "/cache/images/$0" /tools /upper /work
mount /dev/vdb /lab; mount /dev/vdc "/cache/images/$0"; mount /dev/vdd /tools
chmod -R a+rX /lab /cache
mount -t overlay -o lowerdir=/usr:/tools/usr,upperdir=/upper,workdir=/work overlay /usr
install -m 4755 /usr/bin/fusermount3 /usr/local/bin/
modprobe -a kvm_amd fuse vfio_pci vfio_iommu_type1
for d in /sys/bus/pci/devices/` + card + `.?; do
	echo vfio-pci >$d/driver_override
	[ ! -e $d/driver ] || basename $d >$d/driver/unbind
	basename $d >/sys/bus/pci/drivers_probe
done
groupadd kvm; useradd -G kvm lab
chgrp kvm /dev/kvm; chmod 660 /dev/kvm; chmod 666 /dev/fuse`

// host is the emulated machine. Ramet's own agent is its process 1.
type host struct {
	guestlink.Discard
	link *guestlink.Session
	env  []string
	// life ends, with the cause, when QEMU or the link does. jobs counts the goroutines that wait
	// for those two.
	life context.Context
	end  context.CancelCauseFunc
	jobs sync.WaitGroup

	// mu guards printed, which is what the running command has printed.
	mu      sync.Mutex
	printed strings.Builder
}

// boot starts the lab and sets it up. The caller must close it.
func (k *kit) boot(ctx context.Context) (*host, error) {
	port, theirs, err := jail.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	drives, err := k.makeOverlays(ctx)
	if err != nil {
		return nil, err
	}
	// A guest in the lab can take minutes for what takes a second on real hardware.
	h := &host{env: append(slices.Clone(k.img.Config.Env), "RAMET_CACHE=/cache", "RAMET_HANG_LIMIT=10m")}
	h.life, h.end = context.WithCancelCause(ctx)
	qemu := exec.CommandContext(h.life, k.qemu, append(k.machineArgs(), drives...)...)
	qemu.ExtraFiles = []*os.File{theirs}
	qemu.Stdout = os.Stderr
	qemu.Stderr = os.Stderr
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := qemu.Start(); err != nil {
		return nil, err
	}
	h.link = guestlink.New(guestlink.NewState(), h, func() {})
	h.jobs.Go(func() { h.end(errors.Join(errors.New("the lab ended"), qemu.Wait())) })
	h.jobs.Go(func() { h.end(h.serveLink(port)) })
	if err = h.link.Identify(h.life, "lab", false); err == nil {
		_, err = h.run(nil, "bash", "-c", setUp, filepath.Base(filepath.Dir(k.img.RootFS)))
	}
	if err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// machineArgs returns QEMU's command line without the disks. The agent's port is descriptor 3.
func (k *kit) machineArgs() []string {
	return []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-machine", "q35", "-accel", "tcg", "-m", "6G",
		// With two vCPUs, a guest in the lab now and then triple-faults.
		"-cpu", "max", "-smp", "1",
		"-kernel", k.img.Kernel, "-initrd", k.initramfs, "-serial", "stdio",
		// The lab can lose its timer interrupt while it runs a guest. A steady tick wakes it again.
		"-append", "console=ttyS0 loglevel=3 panic=-1 nohz=off highres=off " +
			"mitigations=off init_on_alloc=0 nowatchdog no_timer_check intel_iommu=on iommu=pt",
		"-device", "intel-iommu,intremap=on,aw-bits=48",
		"-device", "pcie-root-port,id=card,chassis=1,addr=10,hotplug=off",
		"-drive", "if=none,id=nvme,format=raw,cache=unsafe,file=" + escapeOption(k.drive),
		"-device", "nvme,bus=card,addr=0.0,multifunction=on,serial=lab,drive=nvme",
		"-device", "edu,bus=card,addr=0.1",
		"-device", "virtio-serial-pci",
		"-chardev", "socket,id=link,fd=3",
		"-device", "virtserialport,chardev=link,name=" + guestproto.PortName,
	}
}

// makeOverlays makes a new overlay for each disk, and returns QEMU's arguments for them. The
// overlays take the writes, and give the image room to grow.
func (k *kit) makeOverlays(ctx context.Context) (args []string, _ error) {
	for i, disk := range k.disks {
		overlay := fmt.Sprintf("%s/overlay%d", k.dir, i)
		if err := command(ctx, "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", disk, overlay, "32G"); err != nil {
			return nil, err
		}
		args = append(args, "-drive", "if=virtio,format=qcow2,cache=unsafe,file="+escapeOption(overlay))
	}
	return args, nil
}

// escapeOption doubles the commas in the value of one of QEMU's options.
func escapeOption(value string) string { return strings.ReplaceAll(value, ",", ",,") }

// serveLink runs the link to the agent until port closes. The port cannot be opened again.
func (h *host) serveLink(port *os.File) error {
	dialed := false
	return h.link.Serve(h.life, func(context.Context) (io.ReadWriteCloser, error) {
		if dialed {
			return nil, errors.New("the lab's port closed")
		}
		dialed = true
		return port, nil
	})
}

// Append implements guestlink.Log.
func (h *host) Append(_ string, _ api.Stream, data []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, _ = io.MultiWriter(os.Stdout, &h.printed).Write(data)
}

// run runs a command in the lab, with env added to its environment. It shows what the command
// prints, and returns that too.
func (h *host) run(env []string, argv ...string) (string, error) {
	err := h.link.Run(h.life, guestproto.Start{Line: argv[0], Argv: argv, Env: slices.Concat(h.env, env)})
	h.mu.Lock()
	defer h.mu.Unlock()
	defer h.printed.Reset()
	return h.printed.String(), errors.Join(err, context.Cause(h.life))
}

func (h *host) close() {
	h.end(nil)
	h.jobs.Wait()
}
