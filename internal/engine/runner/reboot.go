package runner

import (
	"context"

	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file has what follows when a guest reboots or powers off. Its disk becomes a commit of kind
// boot, and each VM that starts from that commit boots. The functions here run only in actions.

// keepDisk makes the disk of a guest that has shut down the recovery point in row.
func (rc *recovery) keepDisk(row *catalog.Branch, how branch.Ending) error {
	a := rc.actor
	disk, err := a.machine.TakeDisk()
	if err != nil {
		return err
	}
	shape, _ := a.machine.Shape()
	// Growth is rounded up, even past the ceiling, and a boot needs a ceiling that holds the memory.
	shape.MaxMemoryBytes = max(shape.MaxMemoryBytes, shape.MemoryBytes)
	off, err := a.runner.cfg.Booter.DiskOnly(shape, disk.Volume())
	if err != nil {
		disk.Release()
		return err
	}
	off.Unbooted = true
	off.Attachments = a.machine.Attachments()
	point := &catalog.RecoveryPoint{Machine: off, OutputSeq: a.log.Head(), Message: "poweroff"}
	if how == branch.Rebooted {
		point.Message = "reboot"
	}
	if err := a.log.Sync(); err != nil {
		// The disk matters more than the last of the output, so the point goes without that output.
		point.OutputSeq = rc.record.Head().OutputSeq
	}
	rc.record.HoldUntilWritten(disk)
	row.Recovery = point
	return nil
}

// undoBoot is the action branch.UndoBoot. The disk that does not boot stays in the history.
func (a *actor) undoBoot(ctx context.Context) error {
	return a.undoHead(ctx, "its disk does not boot, so it is back at the commit before the shutdown: "+a.record.Row().Reason)
}

// undoHead appends a rollback to the head's parent, for a head whose guest cannot run.
func (a *actor) undoHead(ctx context.Context, reason string) error {
	parent, held, err := a.repo.Open(ctx, a.record.Head().Parent)
	if err != nil {
		return err
	}
	defer held.Release()
	link, err := a.repo.LinkOf(parent.Machine)
	if err != nil {
		return err
	}
	// None of the commands that the parent holds goes on.
	undo := rollbackTo(parent, a.record.Head())
	undo.Interrupted = nil
	for _, c := range link.Commands {
		undo.Interrupted = append(undo.Interrupted, c.ID)
	}
	u := a.record.NewUpdate()
	u.Branch.Reason = reason
	a.record.AppendCommit(&u, undo)
	return a.record.Write(ctx, u)
}
