package vm

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Boot is a kernel to boot.
type Boot struct {
	// Kernel is the path of an ELF file with a PVH entry point.
	Kernel    string
	Initramfs []byte
}

// These are the names of the files that Boot.Install creates.
const (
	KernelFile    = "kernel"
	InitramfsFile = "initramfs"
)

// Install copies the kernel and the initramfs by calling create, which must put each file where the
// VMM can read it.
func (b *Boot) Install(create func(name string, content io.Reader) error) error {
	kernel, err := os.Open(b.Kernel)
	if err != nil {
		return err
	}
	defer kernel.Close()
	if err := create(KernelFile, kernel); err != nil {
		return err
	}
	return create(InitramfsFile, bytes.NewReader(b.Initramfs))
}

// KernelArgs returns the part of a guest's kernel command line that is the same on every VMM.
func KernelArgs(shape api.Shape) string {
	args := []string{
		"console=ttyS0", "quiet", "panic=-1",
		fmt.Sprintf("maxcpus=%d", shape.VCPU),
		"memhp_default_state=online_movable",
	}
	if shape.Init {
		args = append(args,
			guestproto.InitVariable+"=1",
			// Without udev, systemd would wait for the console's device to start a getty on it.
			"systemd.getty_auto=no",
			"systemd.firstboot=no", "systemd.show_status=no", "net.ifnames=0",
			// systemd-resolved, if a user installs it, replaces /etc/resolv.conf and needs a server to ask.
			"systemd.set_credential=network.dns:"+netip.AddrFrom4(guestproto.Gateway).String(),
		)
	}
	args = append(args,
		// Writing one byte of a huge page would make 2 MiB dirty.
		"transparent_hugepage=madvise",
		// Every device reaches all of memory, so 64 MiB of bounce buffers would go unused.
		"swiotlb=noforce",
		// The other security modules have no policy here, and only slow every exec down.
		"lsm=landlock,lockdown,yama,apparmor,bpf",
		// Only the agent gets this variable. It stops the Go runtime from sending the agent signals.
		"GODEBUG=asyncpreemptoff=1",
		// Each command is a session, for which the scheduler would make and free a group.
		"noautogroup",
		"no_timer_check", "nowatchdog", "cryptomgr.notests",
	)
	return strings.Join(args, " ")
}
