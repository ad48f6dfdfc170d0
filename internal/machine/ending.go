package machine

import (
	"cmp"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Some reasons why a machine ends.
var (
	ErrKilled     = errors.New("the machine was stopped")
	ErrRebooted   = api.Errorf(api.CodeInterrupted, "the guest rebooted").WithHint("The branch boots again from its disk, and takes commands as before.")
	ErrPoweredOff = api.Errorf(api.CodeInterrupted, "the guest powered off").WithHint("The branch keeps its disk, and boots from that at its next use.")
)

// ShutDown reports whether a machine that ended with err has left a whole disk, which TakeDisk returns.
func ShutDown(err error) bool { return errors.Is(err, ErrRebooted) || errors.Is(err, ErrPoweredOff) }

// Crashed reports whether a machine that ended with err did so by its guest's own fault.
func Crashed(err error) bool {
	return errors.Is(err, guestlink.ErrHung) || errors.As(err, new(crash))
}

// crash marks the reason of a machine whose guest's kernel or agent failed.
type crash struct{ error }

func (c crash) Unwrap() error { return c.error }

// Explain words the reason why a VM has ended for its users.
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

// keepDisk stores the disk of a VM that has ended.
func (m *Machine) keepDisk() {
	disk, err := m.StoreDisk()
	m.left.Store(disk)
	m.leftErr = err
}

// StoreDisk returns a hold on a disk that the guest no longer writes.
func (m *Machine) StoreDisk() (*store.Hold, error) {
	cut := m.disk.StartCut()
	defer cut.End()
	cut.Seal()
	w := m.store.NewWriter()
	defer w.Close()
	disk, err := cut.Write(w)
	if err == nil {
		err = w.Sync()
	}
	if err != nil {
		return nil, err
	}
	return m.store.Hold(disk), nil
}

// TakeDisk waits for the machine's end. If its guest has shut down, the first call returns a hold
// on the disk, or why that could not be stored.
func (m *Machine) TakeDisk() (*store.Hold, error) {
	<-m.done
	if disk := m.left.Swap(nil); disk != nil {
		return disk, nil
	}
	return nil, cmp.Or(m.leftErr, ErrKilled)
}
