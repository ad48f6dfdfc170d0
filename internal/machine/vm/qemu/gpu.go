package qemu

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// firstPort is the guest's PCI slot for the first root port. No commit holds the devices of a
// machine with a GPU, so this layout may change.
const firstPort = 0x10

// pinnedRAM returns the memory backend of a machine with a GPU. It is anonymous memory and not a
// file, because the GPU reads and writes it directly.
func pinnedRAM(size int64) string {
	return fmt.Sprintf("memory-backend-ram,id=%s,size=%d,dump=off", backendID(0), size)
}

// passThrough adds the devices of an IOMMU group to a QEMU's spec. The functions of each card stay
// together behind a root port of their own, which is where a guest's drivers expect a PCI Express
// device.
func passThrough(run *jail.Spec, gpu vm.GPU) {
	run.Devices = []string{"/dev/vfio/vfio", gpu.Node()}
	run.LocksMemory = true
	lastCard := ""
	port, function := -1, 0
	for _, address := range gpu.Devices {
		if card, _, _ := strings.Cut(address, "."); card != lastCard {
			lastCard = card
			port++
			function = 0
			rootPort := fmt.Sprintf("pcie-root-port,id=gpu%d,chassis=%d,addr=%x,hotplug=off", port, port+1, firstPort+port)
			run.Args = append(run.Args, "-device", rootPort)
		}
		// rombar=0 hides the card's ROM, so that none of its code runs in the guest's firmware.
		device := fmt.Sprintf("vfio-pci,host=%s,bus=gpu%d,addr=0.%d,multifunction=on,rombar=0", address, port, function)
		run.Args = append(run.Args, "-device", device)
		run.Reads = append(run.Reads, filepath.Join(vm.PCIDevices, address))
		function++
	}
}
