package qemu

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// firstPort is the guest's PCI slot for the first port. No commit holds such a machine's
// devices, so this layout may change.
const firstPort = 0x10

// pinnedRAM is the memory of a machine with a GPU, which the device reads and writes by itself.
func pinnedRAM(size int64) string {
	return fmt.Sprintf("memory-backend-ram,id=%s,size=%d,dump=off", backendID(0), size)
}

// passThrough gives a QEMU the devices of a group. The functions of one card stay
// together, behind a port of their own, where drivers expect a PCI Express device.
func passThrough(run *jail.Spec, gpu vm.GPU) {
	run.Devices, run.LocksMemory = []string{"/dev/vfio/vfio", gpu.Node()}, true
	last, port, function := "", -1, 0
	for _, address := range gpu.Devices {
		if card, _, _ := strings.Cut(address, "."); card != last {
			last, port, function = card, port+1, 0
			run.Args = append(run.Args, "-device", fmt.Sprintf("pcie-root-port,id=gpu%d,chassis=%d,addr=%x,hotplug=off", port, port+1, firstPort+port))
		}
		// Without its ROM, none of a card's code runs in the guest's firmware.
		run.Args = append(run.Args, "-device", fmt.Sprintf("vfio-pci,host=%s,bus=gpu%d,addr=0.%d,multifunction=on,rombar=0", address, port, function))
		run.Reads, function = append(run.Reads, filepath.Join(vm.PCIDevices, address)), function+1
	}
}
