package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/guestlink"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/vm"
	"github.com/ramet-vm/ramet/internal/vm/vfio"
)

// This file has what differs for a machine with a GPU. Its commits hold only its disk,
// so each of its VMs boots.

// errDiskOnly is why such a commit cannot be loaded.
var errDiskOnly = api.Errorf(api.CodeIncompatibleCommit, "a machine with a GPU commits its disk only")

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

// bootHead returns a machine that is ready for commands, on the head's disk and the seat's GPU.
func (a *actor) bootHead(ctx context.Context, cfg machine.Config) (VM, error) {
	kernel, err := a.cfg.Builds.Default(ctx, nil)
	if err != nil {
		return nil, err
	}
	boot, err := a.bootConfig(kernel, a.head.Shape, a.head.Disk)
	if err == nil {
		err = a.cfg.GPUs.Reset(a.seat.gpu)
	}
	if err != nil {
		return nil, err
	}
	cfg.From, cfg.Boot, cfg.GPU, cfg.Log = boot.From, boot.Boot, a.seat.gpu, usersOutput{cfg.Log}
	m, err := a.cfg.Host.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if err = m.Ready(ctx); err == nil {
		err = ready(ctx, m, kernel, a.head.Shape)
	}
	if err != nil {
		defer m.Kill()
		return nil, cmp.Or(m.Err(), err)
	}
	return m, nil
}

// usersOutput keeps what Ramet's own commands print out of a branch's log.
type usersOutput struct{ guestlink.Log }

func (l usersOutput) Append(id string, stream api.Stream, data []byte) {
	if id != guestlink.OwnCommand {
		l.Log.Append(id, stream, data)
	}
}

// interruptAtSleep adds to a branch's last commit the end of the commands that its disk cannot carry on.
func (a *actor) interruptAtSleep(ctx context.Context, u *catalog.Update) error {
	why := api.Errorf(api.CodeInterrupted, "the branch was hibernated, and a machine with a GPU keeps only its disk").WithHint("Run the command again, which boots it.")
	running, err := a.execs(ctx, true)
	for _, e := range running {
		e.State, e.LastSeq, e.Error = api.ExecInterrupted, u.Commit.OutputSeq, why
		u.Execs = append(u.Execs, e)
	}
	return err
}
