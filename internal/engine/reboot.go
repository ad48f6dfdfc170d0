package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/store"
)

// reboot buries a machine whose guest restarted, and boots its disk as the new
// head. If that fails, the head stays.
func (a *actor) reboot(ctx context.Context) {
	shape, _ := a.machine.Shape()
	disk := a.machine.TakeDisk()
	a.bury(ctx, machine.ErrRebooted)
	err := errors.New("its disk could not be stored")
	if disk != nil {
		defer disk.Release()
		err = a.bootAgain(ctx, shape, disk.Volume())
	}
	if err != nil {
		a.note(ctx, a.in(api.StateHibernated, fmt.Sprintf("the guest rebooted, and is back at its last commit: %v", err)))
	} else if a.head.Kind != api.KindBoot { // or one that reboots as it starts would never stop
		a.submit(branch.Resume, nil)
	}
}

func (a *actor) bootAgain(ctx context.Context, shape api.Shape, disk store.Volume) error {
	img, err := a.cfg.Builds.Default(ctx, nil)
	if err != nil {
		return err
	}
	log, err := a.ownLog(ctx)
	if err != nil {
		return err
	}
	shape.MaxMemoryBytes = max(shape.MaxMemoryBytes, shape.MemoryBytes)
	return a.boot(ctx, img, shape, disk, nil, func(c machine.Commit) error {
		if err := log.Sync(); err != nil {
			return err
		}
		return a.addMachine(ctx, api.KindBoot, a.head, log.Head(), c, "reboot")
	})
}
