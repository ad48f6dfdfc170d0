package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// maxCopies is stated in docs/limits.md.
const maxCopies = 8

// holds keep volumes from collection.
type holds []*store.Hold

func (h *holds) add(s *store.Store, volumes ...store.Volume) {
	for _, v := range volumes {
		*h = append(*h, s.Hold(v))
	}
}

func (h *holds) release() {
	for _, hold := range *h {
		hold.Release()
	}
}

// holdCommit returns a commit whose machine stays whole until the holds are released.
func (o *Org) holdCommit(ctx context.Context, id string) (c catalog.Commit, h holds, err error) {
	if c, err = o.catalog.Commit(ctx, id); err == nil {
		h.add(o.store, c.Volumes()...)
		c, err = o.catalog.Commit(ctx, id) // a collection changes the row before it frees a page
	}
	if err == nil && c.Expired {
		err = catalog.ErrExpired
	} else if err == nil {
		err = o.awaitUpload(ctx, c)
	}
	if err != nil {
		h.release()
		return c, nil, explainNaming(err, "", id)
	}
	return c, h, nil
}

// copied is a throwaway copy of a commit's machine, whose programs stand still.
type copied struct {
	VM
	slot     *slot
	image    catalog.Image
	protocol int    // of its agent
	warning  string // set if it was booted from the disk, and so has no memory
}

// withCopy calls use with one. It belongs to no branch, has no network, and counts
// against the host's memory but no quota.
func (o *Org) withCopy(ctx context.Context, id string, log guestlink.Log, use func(copied) error) error {
	slot, err := o.copies.take(ctx)
	if err != nil {
		return err
	}
	defer slot.release()
	c, held, err := o.holdCommit(ctx, id)
	if err != nil {
		return err
	}
	defer held.release()
	maker, err := o.catalog.Branch(ctx, c.Branch)
	if err != nil {
		return err
	}
	began, with := false, copied{slot: slot, image: maker.Image, protocol: c.Fingerprint.Protocol}
	run := func(cfg machine.Config) error {
		shape := cfg.From.Shape
		shape.Dedicated = false
		seats, err := o.capacity.reserve(&budget{}, shape, 1)
		if err != nil {
			return err
		}
		defer o.capacity.release(seats[0])
		o.machines.Add(1)
		defer o.machines.Add(-1)
		cfg.Hostname, cfg.Hold, cfg.Log = c.Branch, true, log
		return o.runAside(ctx, cfg, func(m VM) error {
			o.capacity.occupy(seats[0], m.Pin)
			began, with.VM = true, m
			return use(with)
		}, nil)
	}
	cfg, err := o.loadable(c.Machine)
	if err == nil {
		err = run(cfg)
	}
	unloadable := api.CodeOf(err) == api.CodeIncompatibleCommit || api.CodeOf(err) == api.CodeVMFailed || errors.Is(err, seal.ErrDamaged)
	if began || !unloadable || ctx.Err() != nil {
		return err
	}
	with.warning = fmt.Sprintf("commit %s is read from its disk, without unsynced writes, tmpfs or processes, since its memory cannot be loaded: %v", id, err)
	if c.DiskOnly() {
		with.warning = fmt.Sprintf("commit %s holds only a disk, so it has no tmpfs or processes", id)
	}
	if cfg, err = o.bootable(ctx, c.Disk); err != nil {
		return err
	}
	with.protocol = guestproto.Version
	return run(cfg)
}

// loadable returns what starts a machine again.
func (o *Org) loadable(from catalog.Machine) (cfg machine.Config, err error) {
	if from.DiskOnly() {
		return cfg, errDiskOnly
	}
	if err = o.cfg.Host.CanLoad(from.Fingerprint); err == nil {
		cfg.Link, err = o.linkOf(from)
	}
	cfg.From = from
	return cfg, err
}

// bootable returns what boots a plain machine on a disk.
func (o *Org) bootable(ctx context.Context, disk store.Volume) (cfg machine.Config, err error) {
	kernel, err := o.cfg.Builds.Default(ctx, nil)
	if err != nil {
		return cfg, err
	}
	shape, err := completeShape(api.Shape{MemoryBytes: 512 << 20, DiskBytes: disk.Size})
	if err != nil {
		return cfg, err
	}
	return o.bootConfig(kernel, shape, disk)
}
