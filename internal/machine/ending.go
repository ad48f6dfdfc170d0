package machine

import (
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// These are the orderly reasons for which a machine ends. Machine.Err returns them.
var (
	ErrKilled   = errors.New("the machine was stopped")
	ErrRebooted = api.Errorf(api.CodeInterrupted, "the guest rebooted").
			WithHint("The branch boots again from its disk, and takes commands as before.")
	ErrPoweredOff = api.Errorf(api.CodeInterrupted, "the guest powered off").
			WithHint("The branch keeps its disk, and boots from that at its next use.")
)

// ShutDown reports whether a machine that ended with err was rebooted or powered off by its guest.
// Such a machine leaves a consistent disk, which TakeDisk returns.
func ShutDown(err error) bool { return errors.Is(err, ErrRebooted) || errors.Is(err, ErrPoweredOff) }

// Crashed reports whether a machine ended with err because its guest hung or crashed.
func Crashed(err error) bool {
	return errors.Is(err, guestlink.ErrHung) || errors.As(err, new(crash))
}

// crash wraps the error of a machine whose guest's kernel or agent failed.
type crash struct{ error }

func (c crash) Unwrap() error { return c.error }

// Explain turns the cause of a VM's end into an error for users. A cause that is already such an
// error is returned as it is.
func Explain(cause error) error {
	switch {
	case errors.Is(cause, vm.ErrRebooted):
		return ErrRebooted
	case errors.Is(cause, vm.ErrPoweredOff):
		return ErrPoweredOff
	case api.CodeOf(cause) != "", errors.Is(cause, seal.ErrDamaged):
		return cause
	}
	failed := api.Errorf(api.CodeVMFailed, "the machine ended: %v", cause).
		WithHint("The branch is back where it was last saved, and its next command runs from there.")
	if errors.As(cause, new(vm.CrashError)) {
		return crash{failed}
	}
	return failed
}

// keepDisk stores the disk of a guest that has shut down, for TakeDisk.
func (m *Machine) keepDisk() {
	disk, err := m.StoreDisk()
	m.finalDisk.Store(disk)
	m.finalDiskErr = err
}

// StoreDisk makes the disk durable, and returns a hold on it that the caller must release. The
// guest must have stopped writing to the disk, as it has after SealDisk.
func (m *Machine) StoreDisk() (*store.Hold, error) { return m.disk.Store() }

// TakeDisk waits until the machine has ended. If its guest shut down, the first call returns a hold
// on the disk, which the caller must release, or the error with which storing the disk failed. In
// every other case the error is ErrKilled.
func (m *Machine) TakeDisk() (*store.Hold, error) {
	<-m.done
	if disk := m.finalDisk.Swap(nil); disk != nil {
		return disk, nil
	}
	if m.finalDiskErr != nil {
		return nil, m.finalDiskErr
	}
	return nil, ErrKilled
}
