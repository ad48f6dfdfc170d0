package machine

import (
	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/store"
)

// ErrRebooted is why a machine ends whose guest restarts.
var ErrRebooted = api.Errorf(api.CodeInterrupted, "the guest rebooted").WithHint("The branch boots again from its disk, and takes commands as before.")

// keepDisk stores the disk of a VM that has ended, if it can.
func (m *Machine) keepDisk() {
	cut := m.disk.StartCut()
	defer cut.End()
	cut.Seal()
	w := m.store.NewWriter()
	defer w.Close()
	if disk, err := cut.Write(w); err == nil && w.Sync() == nil {
		m.left.Store(m.store.Hold(disk))
	}
}

// TakeDisk waits for the machine's end. If that was a reboot whose disk could be
// stored, the first call returns a hold on the disk.
func (m *Machine) TakeDisk() *store.Hold {
	<-m.done
	return m.left.Swap(nil)
}
