package engine

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/guestlink"
	"github.com/ramet-vm/ramet/internal/image"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/store"
	"github.com/ramet-vm/ramet/internal/vm"
)

// boot is runAside for a new machine, with an image's kernel on any disk.
func (o *Org) boot(ctx context.Context, img *image.Image, shape api.Shape, disk store.Volume,
	use func(*machine.Machine) error, record func(machine.Commit) error,
) error {
	initramfs, err := img.Initramfs(o.cfg.Agent, o.cfg.Host.Drivers[0].Info().Modules...)
	if err != nil {
		return err
	}
	return o.runAside(ctx, machine.Config{
		From: catalog.Machine{Shape: shape, Disk: disk}, Boot: &vm.Boot{Kernel: img.Kernel, Initramfs: initramfs}, Link: guestlink.NewState(),
	}, use, record)
}

// runAside starts a machine that belongs to no branch, calls use unless that is
// nil, and ends the machine with a commit.
func (o *Org) runAside(ctx context.Context, cfg machine.Config, use func(*machine.Machine) error, record func(machine.Commit) error) error {
	cfg.Store, cfg.Hostname, cfg.Log, cfg.Ended = o.store, "ramet", guestlink.Discard{}, func() {}
	m, err := o.cfg.Host.Start(ctx, cfg)
	if err != nil {
		return err
	}
	defer m.Kill()
	defer context.AfterFunc(ctx, m.Kill)()
	if use != nil {
		if err := use(m); err != nil {
			return err
		}
	}
	m.Link.Freeze()
	return m.Commit(machine.CommitOptions{Last: true}, record)
}
