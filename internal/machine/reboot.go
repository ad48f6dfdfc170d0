package machine

import (
	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/store"
)

// ErrRebooted is why a machine ends whose guest restarts.
var ErrRebooted = api.Errorf(api.CodeInterrupted, "the guest rebooted").WithHint("The branch boots again from its disk, and takes commands as before.")

// keepDisk stores the disk of a VM that has ended, if it can.
func (m *Machine) keepDisk() {
	if disk, err := m.StoreDisk(); err == nil {
		m.left.Store(disk)
	}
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

// TakeDisk waits for the machine's end. If that was a reboot whose disk could be
// stored, the first call returns a hold on the disk.
func (m *Machine) TakeDisk() *store.Hold {
	<-m.done
	return m.left.Swap(nil)
}
