package engine

import (
	"cmp"
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file has what follows when a guest reboots or powers off. Its disk becomes a commit of
// kind boot, and each VM that starts from that commit boots.

// keepDisk makes the disk of a guest that has shut down the recovery point in row.
func (a *actor) keepDisk(row *catalog.Branch, how branch.Ending) error {
	disk, err := a.machine.TakeDisk()
	if err != nil {
		return err
	}
	shape, _ := a.machine.Shape()
	shape.MaxMemoryBytes = max(shape.MaxMemoryBytes, shape.MemoryBytes)
	off, err := a.unbooted(shape, disk.Volume())
	if err != nil {
		disk.Release()
		return err
	}
	off.Machine.Unbooted = true
	point := &catalog.RecoveryPoint{Machine: off.Machine, OutputSeq: a.log.Head(), Message: "poweroff"}
	if how == branch.Rebooted {
		point.Message = "reboot"
	}
	if err := a.log.Sync(); err != nil { // the disk matters more than the last of the output
		point.OutputSeq = a.head.OutputSeq
	}
	a.keptDisk, row.Recovery = disk, point
	return nil
}

// bootHead returns a VM that is ready for commands, on the head's disk and with the seat's GPU.
func (a *actor) bootHead(ctx context.Context, cfg machine.Config) (VM, error) {
	kernel, err := a.cfg.Builds.Default(ctx, nil)
	if err != nil {
		return nil, err
	}
	boot, err := a.bootConfig(kernel, a.head.Shape, a.head.Disk)
	if err != nil {
		return nil, err
	}
	if a.head.Shape.GPU {
		if err := a.cfg.GPUs.Reset(a.seat.gpu); err != nil {
			return nil, err
		}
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

// undoBoot is the action branch.UndoBoot. The disk that does not boot stays in the history.
func (a *actor) undoBoot(ctx context.Context) error {
	return a.undoHead(ctx, "its disk does not boot, so it is back at the commit before the shutdown: "+a.row.Reason)
}

// undoHead appends a rollback to the head's parent, for a head whose guest cannot run.
func (a *actor) undoHead(ctx context.Context, reason string) error {
	back, held, err := a.holdCommit(ctx, a.head.Parent)
	if err != nil {
		return err
	}
	defer held.release()
	link, err := a.linkOf(back.Machine)
	if err != nil {
		return err
	}
	undo := rollbackTo(back, a.head)
	undo.Interrupted = nil
	for _, c := range link.Commands { // none of them goes on
		undo.Interrupted = append(undo.Interrupted, c.ID)
	}
	u := catalog.Update{Branch: a.row}
	u.Branch.Reason = reason
	a.appendCommit(&u, undo)
	return a.save(ctx, u)
}
