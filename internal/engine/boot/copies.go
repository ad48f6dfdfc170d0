package boot

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// maxCopies is how many commits an org reads at once.
const maxCopies = 8

// Copies runs throwaway copies of commits' machines, in which only the agent runs. A copy belongs to
// no branch, has no network, and counts against the host's memory but against no quota. Copies is
// safe for concurrent use.
type Copies struct {
	booter  *Booter
	host    *admission.Host
	slots   *admission.Slots
	running atomic.Int64
}

// Copy is a running copy of a commit's machine.
type Copy struct {
	Machine vmhost.VM
	// Slot is the copy's place among the org's. A stream to a client must go through it.
	Slot *admission.Slot
	// Image has the user and the folder that the commit's commands have by default.
	Image catalog.Image
	// Protocol is the version that the copy's agent speaks.
	Protocol int
	// FromDisk says that the copy was booted from the commit's disk, and so lacks its memory.
	FromDisk bool
	// Warning tells the user so. It is empty for a step of a build, which never had any memory.
	Warning string
}

// NewCopies returns the Copies of a Booter's org.
func NewCopies(booter *Booter, host *admission.Host) *Copies {
	return &Copies{booter: booter, host: host, slots: admission.NewSlots(maxCopies)}
}

// Running returns the number of copies that have a VM.
func (c *Copies) Running() int64 { return c.running.Load() }

// With calls use with a copy of a commit, and then ends the copy. log gets what the copy prints, and
// may be nil. If the commit's memory cannot be loaded, the copy boots from the commit's disk.
func (c *Copies) With(ctx context.Context, id string, log guestlink.Log, use func(Copy) error) error {
	slot, err := c.slots.Take(ctx)
	if err != nil {
		return err
	}
	defer slot.Release()
	commit, held, err := c.booter.repo.Open(ctx, id)
	if err != nil {
		return err
	}
	defer held.Release()
	maker, err := c.booter.repo.Catalog.Branch(ctx, commit.Branch)
	if err != nil {
		return err
	}

	theCopy := Copy{Slot: slot, Image: maker.Image, Protocol: commit.Fingerprint.Protocol}
	run := func(cfg machine.Config) error {
		cfg.Hostname = commit.Branch
		cfg.Log = log
		return c.run(ctx, cfg, func(m vmhost.VM) error {
			if cfg.Boot != nil {
				unmounted, err := c.restoreVolumes(ctx, m, commit.Machine)
				if err != nil {
					return err
				}
				if len(unmounted) > 0 {
					theCopy.Warning += "; " + unmounted.Summary(false)
				}
			}
			theCopy.Machine = m
			return use(theCopy)
		})
	}
	cfg, err := c.booter.loadConfig(commit.Machine)
	if err == nil {
		err = run(cfg)
	}
	wasUsed := theCopy.Machine != nil
	if wasUsed || !isUnloadable(err) || ctx.Err() != nil {
		return err
	}

	theCopy.Protocol = guestproto.Version
	theCopy.FromDisk = true
	theCopy.Warning = diskWarning(commit, err)
	root, err := c.booter.rootDisk(commit.Disk, commit.Shape)
	if err != nil {
		return err
	}
	defer root.Release()
	if cfg, err = c.smallBootConfig(ctx, root.Volume(), modulesFor(commit.Attachments)); err != nil {
		return err
	}
	return run(cfg)
}

// diskWarning returns Copy.Warning for a commit whose memory could not be loaded, for a cause.
func diskWarning(c catalog.Commit, cause error) string {
	switch {
	case c.Kind == api.KindBuild:
		return ""
	case c.DiskOnly():
		return fmt.Sprintf("commit %s holds only a disk, so it has no tmpfs or processes", c.ID)
	}
	return fmt.Sprintf(
		"commit %s is read from its disk, without unsynced writes, tmpfs or processes, since its memory cannot be loaded: %v", c.ID, cause,
	)
}

// restoreVolumes gives a copy that has booted from a machine's root the machine's volumes.
func (c *Copies) restoreVolumes(ctx context.Context, m vmhost.VM, from catalog.Machine) (Unmounted, error) {
	if err := c.booter.refillSlots(m, from.Disk, from.Attachments); err != nil {
		return nil, err
	}
	return mountVolumes(ctx, m, func(catalog.Attachment) bool { return true })
}

// isUnloadable reports whether an error says that a commit's memory is of no use on this host.
func isUnloadable(err error) bool {
	code := api.CodeOf(err)
	return code == api.CodeIncompatibleCommit || code == api.CodeVMFailed || errors.Is(err, seal.ErrDamaged)
}

// run starts a VM whose programs stand still, and calls use with it.
func (c *Copies) run(ctx context.Context, cfg machine.Config, use func(vmhost.VM) error) error {
	shape := cfg.From.Shape
	shape.Dedicated = false
	seat, err := c.host.Reserve(shape)
	if err != nil {
		return err
	}
	defer seat.Release()
	c.running.Add(1)
	defer c.running.Add(-1)
	cfg.Hold = true
	return c.booter.runAside(ctx, cfg, func(m vmhost.VM) error {
		seat.Occupy(m.Pin)
		return use(m)
	}, nil)
}

// smallBootConfig returns the settings that boot a disk in the least memory.
func (c *Copies) smallBootConfig(ctx context.Context, disk store.Volume, modules []string) (machine.Config, error) {
	kernel, err := c.booter.kernel(ctx)
	if err != nil {
		return machine.Config{}, err
	}
	shape, err := sizing.Complete(api.Shape{MemoryBytes: sizing.MinMemory, DiskBytes: disk.Size})
	if err != nil {
		return machine.Config{}, err
	}
	return c.booter.bootConfig(kernel, shape, disk, modules...)
}
