package vm

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Boot is a kernel to boot.
type Boot struct {
	Kernel    string // the path of an ELF file with a PVH entry point
	Initramfs []byte
}

// The names under which Install makes a Boot's files.
const (
	KernelFile    = "kernel"
	InitramfsFile = "initramfs"
)

// Install copies the kernel and the initramfs to where a VMM can read them.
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

// KernelArgs returns the part of a guest's command line that is the same on every VMM.
func KernelArgs(shape api.Shape) string {
	args := fmt.Sprintf("console=ttyS0 quiet panic=-1 maxcpus=%d memhp_default_state=online_movable", shape.VCPU)
	if shape.Init { // without udev, systemd would wait for the console's device
		args += " " + guestproto.InitVariable + "=1 systemd.getty_auto=no systemd.firstboot=no systemd.show_status=no net.ifnames=0"
	}
	return args +
		" transparent_hugepage=madvise" + // a huge page makes 2 MiB dirty for one byte
		" swiotlb=noforce" + // every device reaches all of memory, so 64 MiB of bounce buffers would idle
		" lsm=landlock,lockdown,yama,apparmor,bpf" + // the others have no policy, and only add to every exec
		" GODEBUG=asyncpreemptoff=1" + // for the agent alone, which then takes no signals from its runtime
		" noautogroup" + // each command is a session, which would make and free a scheduler's group
		" no_timer_check nowatchdog cryptomgr.notests"
}
