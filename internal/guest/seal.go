package guest

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/job"
)

// sealDisk flushes all the guest's writes to the disk, and freezes its file systems so that
// nothing writes to it again. The disk then boots as it would after a clean shutdown.
func sealDisk() error {
	// File systems on loop devices write to files of the root, so they must be flushed before it
	// freezes.
	unix.Sync()
	job.FreezeSlots()
	root, err := os.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	err = ioctl(root.Fd(), job.FreezeFS, nil)
	if errors.Is(err, unix.EBUSY) {
		// A user has frozen the file system already.
		return nil
	}
	return err
}
