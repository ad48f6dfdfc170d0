package machine

import (
	"cmp"
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// Sync has the guest write out what only its memory holds of its files.
func (m *Machine) Sync(ctx context.Context) error {
	return m.Link.Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpSync}})
}

// prepareCommit waits until the machine can be stored. One that keeps only its disk
// syncs that, for which it runs a moment even if it is suspended.
func (m *Machine) prepareCommit() error {
	if <-m.greeted; !m.diskOnly {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(m.life, vm.Patience, api.Errorf(api.CodeVMFailed, "the guest did not sync its disk in %v", vm.Patience).
		WithHint("End what keeps its disk busy, and commit again."))
	defer cancel()
	if !m.suspended {
		return m.Sync(ctx)
	}
	if err := m.Resume(); err != nil {
		return err
	}
	return cmp.Or(m.Sync(ctx), m.Suspend())
}

// runDiskOnly is run for the disk alone.
func (c *committer) runDiskOnly() (err error) {
	m := c.m
	c.began = time.Now()
	if err := m.pause(); err != nil {
		return err
	}
	c.cut.Seal()
	m.Link.Wrote(m.disk.Spilled())
	if _, c.OutputSeq, err = m.Link.Capture(""); err == nil {
		err = c.unpause()
	}
	if err != nil {
		return err
	}
	return c.finishDisk()
}
