package boot

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// ColdStart is the boot from a commit's disk that the cold forks of one call share. It is safe for
// concurrent use, and must be released.
type ColdStart struct {
	booter    *Booter
	commit    string
	shape     api.Shape
	allowLoss bool

	// The first call of Boot sets the fields below.
	once    sync.Once
	err     error
	booted  machine.Commit
	message string
	held    repo.Holds
}

// NewColdStart prepares the boot of a commit's disk in a shape. With allowLoss, the boot may go
// without the writes that the commit has only in its memory.
func (b *Booter) NewColdStart(commit string, shape api.Shape, allowLoss bool) *ColdStart {
	return &ColdStart{booter: b, commit: commit, shape: shape, allowLoss: allowLoss}
}

// DataLoss returns the error for a cold fork of a commit whose memory cannot be loaded, for a cause.
func DataLoss(cause error) error {
	return api.Errorf(api.CodeDataLoss, "the commit cannot be woken to sync its disk (%v), so a cold fork may lack "+
		"what was written without a sync, usually in its last 35 seconds, and such files may be empty or cut short", cause).
		WithHint("Use a host that can load it, or accept that with --allow-data-loss. The commit itself stays whole.")
}

// Boot returns the booted machine, and a message for its commit that says what it was booted from.
// Only the first call boots. Its fork stands for all of them, since they have the same settings.
func (c *ColdStart) Boot(ctx context.Context, fork catalog.Branch) (booted machine.Commit, message string, err error) {
	c.once.Do(func() { c.err = c.boot(ctx, fork) })
	return c.booted, c.message, c.err
}

// Release gives up the booted machine's pages. By then, each fork has its commit or is discarded.
func (c *ColdStart) Release() { c.held.Release() }

func (c *ColdStart) boot(ctx context.Context, fork catalog.Branch) error {
	r := c.booter.repo
	from, held, err := r.Open(ctx, c.commit)
	if err != nil {
		return err
	}
	defer held.Release()
	kernel, err := c.booter.kernel(ctx)
	if err != nil {
		return err
	}
	disk, err := c.bestDisk(ctx, from.Machine)
	if err != nil {
		return err
	}
	job := bootJob{kernel: kernel, shape: c.shape, disk: disk, record: func(made machine.Commit) error {
		c.booted = made
		c.held.Add(r.Store, made.Machine.Volumes()...)
		return nil
	}}
	// A `spawn --start` starts the service itself, once it has attached its volumes.
	hasService := fork.Image.Started && !fork.AwaitsService
	if hasService {
		job.rules = c.booter.rules.ForBranch(fork)
	}
	job.use = func(m vmhost.VM) error {
		unmounted, err := c.booter.prepareGuest(ctx, m, kernel, c.shape)
		switch {
		case err != nil:
			return err
		case len(unmounted) > 0:
			c.message += "; " + unmounted.Summary(hasService)
		case hasService:
			return c.restartService(ctx, m, fork)
		}
		return nil
	}
	job.attachments = from.Attachments
	if err := c.booter.boot(ctx, job); err != nil {
		return fmt.Errorf("boot from the commit's disk: %w", err)
	}
	return nil
}

// restartService starts the forks' service. If the service fails, the message says so and the forks are
// made all the same, since their user may need the disk to mend it.
func (c *ColdStart) restartService(ctx context.Context, m vmhost.VM, fork catalog.Branch) error {
	err := c.booter.StartService(ctx, m, fork.Image, fork.Env)
	if err == nil || ctx.Err() != nil || m.Err() != nil {
		return err
	}
	summary, _, _ := strings.Cut(err.Error(), "\n")
	c.message += "; " + summary
	return nil
}

// bestDisk returns the machine's disk with as many of its unsynced writes as can be had, and sets
// the message.
func (c *ColdStart) bestDisk(ctx context.Context, from catalog.Machine) (store.Volume, error) {
	c.message = "from the synced disk"
	if from.DiskOnly() {
		// Such a disk was synced for its commit.
		return from.Disk, nil
	}
	disk, err := c.syncDisk(ctx, from, true)
	if api.CodeOf(err) == api.CodeFileFailed {
		// The guest's programs cannot be held still, which is no reason to lose its unsynced writes.
		c.message = "from the synced disk, after its programs ran on for a moment"
		disk, err = c.syncDisk(ctx, from, false)
	}
	switch code := api.CodeOf(err); {
	case ctx.Err() != nil:
		return disk, context.Cause(ctx)
	case code != api.CodeIncompatibleCommit && code != api.CodeVMFailed:
		// Any other failure, such as a full disk, is no reason to lose anything.
		return disk, err
	case !c.allowLoss:
		return disk, DataLoss(err)
	}
	c.message = "from the disk, without unsynced writes"
	return from.Disk, nil
}

// syncDisk wakes a copy of a machine, has it write out what only its memory holds, and returns its
// disk. With holdPrograms, the guest's programs do not run meanwhile.
func (c *ColdStart) syncDisk(ctx context.Context, from catalog.Machine, holdPrograms bool) (disk store.Volume, err error) {
	cfg, err := c.booter.loadConfig(from)
	if err != nil {
		return disk, err
	}
	cfg.Hold = holdPrograms
	err = c.booter.runAside(ctx, cfg, vmhost.VM.SealDisk, func(made machine.Commit) error {
		disk = made.Machine.Disk
		c.held.Add(c.booter.repo.Store, disk)
		return nil
	})
	return disk, err
}
