package engine

import (
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/vfio"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file has what differs for a machine with a GPU. Its commits hold only its disk,
// so each of its VMs boots.

// errDiskOnly is why such a commit cannot be loaded.
var errDiskOnly = api.Errorf(api.CodeIncompatibleCommit, "the commit holds only a disk")

// freeGPUs returns count of those that no seat has, under the lock.
func (c *capacity) freeGPUs(count int) ([]vm.GPU, error) {
	const without = "To do without a GPU, leave out --gpu, or fork with --no-gpu."
	free, flaw := c.gpus.Usable()
	usable := len(free)
	for s := range c.seats {
		free = slices.DeleteFunc(free, func(gpu vm.GPU) bool { return gpu.Group == s.gpu.Group })
	}
	switch {
	case len(free) >= count:
		return free[:count], nil
	case flaw != nil:
		return nil, flaw
	case usable == 0:
		return nil, api.Errorf(api.CodeHostUnsupported, "this host lends no GPU to machines").
			WithHint("The operator lists them in %s. %s", vfio.Variable, without)
	}
	return nil, api.Errorf(api.CodeInsufficientGPU, "GPUs on this host: %d in all, %d free, and %d needed", usable, len(free), count).
		WithHint("Hibernate or release a branch that has one. %s", without)
}

// loadDrivers does for the devices behind the guest's ports what udev would.
const loadDrivers = "modprobe -abq $(cat /sys/bus/pci/devices/0000:0[!0]:*/modalias)"

// interruptAtSleep adds to a branch's last commit the end of the commands that a disk alone cannot carry on.
func (a *actor) interruptAtSleep(u *catalog.Update) {
	if !u.Commit.DiskOnly() {
		return
	}
	why := api.Errorf(api.CodeInterrupted, "the branch was hibernated, and a machine with a GPU keeps only its disk").WithHint("Run the command again, which boots it.")
	for _, e := range a.commands {
		u.Execs = append(u.Execs, interrupted(e, why, u.Commit.OutputSeq))
	}
}
