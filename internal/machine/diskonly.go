package machine

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// Sync has the guest flush its files' cached writes to its disk.
func (m *Machine) Sync(ctx context.Context) error {
	return m.Link.Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpSync}})
}

// prepareCommit waits until the machine can be stored. If the machine stores only its disk, the
// guest must first flush its writes, and runs for a moment to do that even if it is suspended.
func (m *Machine) prepareCommit() error {
	<-m.identified
	if !m.diskOnly {
		return nil
	}
	tooSlow := api.Errorf(api.CodeVMFailed, "the guest did not sync its disk in %v", vm.Timeout).
		WithHint("End what keeps its disk busy, and commit again.")
	ctx, cancel := context.WithTimeoutCause(m.ctx, vm.Timeout, tooSlow)
	defer cancel()
	if !m.suspended {
		return m.Sync(ctx)
	}
	if err := m.Resume(); err != nil {
		return err
	}
	// The machine is suspended again even if the sync fails.
	syncErr := m.Sync(ctx)
	suspendErr := m.Suspend()
	if syncErr != nil {
		return syncErr
	}
	return suspendErr
}

// captureDiskOnly takes the place of captureAll for a machine that stores only its disk. It pauses
// the VM just long enough to seal the disk's cut.
func (c *committer) captureDiskOnly() error {
	if err := c.pause(); err != nil {
		return err
	}
	c.cut.Seal()
	// Only the position in the output is needed. The link's state is useless without the memory.
	if _, err := c.captureLink(""); err != nil {
		return err
	}
	return c.unpause()
}
