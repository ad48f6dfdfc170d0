package engine

import (
	"context"
	"fmt"
	"sync"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// coldStart is the boot from a commit's disk that the forks of one call share.
type coldStart struct {
	allowLoss bool
	shape     api.Shape

	once    sync.Once
	err     error
	booted  machine.Commit
	message string
	held    holds // until every fork has its commit, or is discarded
}

func dataLoss(cause error) error {
	return api.Errorf(api.CodeDataLoss, "the commit cannot be woken to sync its disk (%v), so a cold fork may lack "+
		"what was written without a sync, usually in its last 35 seconds, and such files may be empty or cut short", cause).
		WithHint("Use a host that can load it, or accept that with --allow-data-loss. The commit itself stays whole.")
}

// makeCold gives a new branch, whose head is the commit that it forks, a head
// that was booted from that commit's disk.
func (a *actor) makeCold(ctx context.Context, cold *coldStart) error {
	from, err := a.catalog.Commit(ctx, a.row.Head)
	if err == nil {
		err = a.awaitUpload(ctx, from)
	}
	if err != nil {
		return err
	}
	cold.once.Do(func() { cold.err = a.bootCold(ctx, cold, from.Machine) })
	if cold.err != nil {
		return cold.err
	}
	return a.addMachine(ctx, api.KindBoot, from, cold.booted, cold.message)
}

// addMachine gives a new branch, whose head is from, a head with a machine that grew from that elsewhere.
func (a *actor) addMachine(ctx context.Context, kind api.Kind, from catalog.Commit, made machine.Commit, message string) error {
	c := catalog.Commit{
		Kind: kind, OutputSeq: from.OutputSeq,
		CommitDetail: catalog.CommitDetail{Machine: made.Machine, Message: message, StoredBytes: made.StoredBytes, AfterSeq: from.OutputSeq},
	}
	a.head = from
	u := catalog.Update{Branch: a.row}
	a.appendCommit(&u, c)
	return a.save(ctx, u)
}

func (o *Org) bootCold(ctx context.Context, cold *coldStart, from catalog.Machine) error {
	img, err := o.cfg.Builds.Default(ctx, nil)
	if err != nil {
		return err
	}
	disk := from.Disk
	cold.message = "from the synced disk"
	if !from.DiskOnly() { // or it was synced for its commit
		keepDisk := func(c machine.Commit) error {
			disk = c.Machine.Disk
			cold.held.add(o.store, disk)
			return nil
		}
		err = o.syncCopy(ctx, from, true, keepDisk)
		if api.CodeOf(err) == api.CodeFileFailed { // Its programs cannot be held, which is no reason to lose its unsynced writes.
			cold.message = "from the synced disk, after its programs ran on for a moment"
			err = o.syncCopy(ctx, from, false, keepDisk)
		}
	}
	switch code := api.CodeOf(err); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil:
	case code != api.CodeIncompatibleCommit && code != api.CodeVMFailed:
		return err // such as a full disk, which is no reason to lose anything
	case !cold.allowLoss:
		return dataLoss(err)
	default:
		cold.message = "from the disk, without unsynced writes"
	}
	err = o.boot(ctx, img, cold.shape, disk, nil, func(c machine.Commit) error {
		cold.booted = c
		cold.held.add(o.store, c.Machine.Volumes()...)
		return nil
	})
	if err != nil {
		return fmt.Errorf("boot from the commit's disk: %w", err)
	}
	return nil
}

// syncCopy wakes a copy of a machine that belongs to no branch, has it write out
// what only its memory holds, and commits it. With hold, its programs do not run on.
func (o *Org) syncCopy(ctx context.Context, from catalog.Machine, hold bool, record func(machine.Commit) error) error {
	cfg, err := o.loadable(from)
	if err != nil {
		return err
	}
	cfg.Hold = hold
	return o.runAside(ctx, cfg, VM.SealDisk, record)
}
