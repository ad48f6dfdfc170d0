package guest

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// freezeFS is the ioctl FIFREEZE.
const freezeFS = 0xc0045877

// sealDisk flushes all the guest's writes to the disk, and freezes the root file system so that
// nothing writes to it again. The disk then boots as it would after a clean shutdown.
func sealDisk() error {
	// File systems on loop devices write to files of the root, so they must be flushed before it
	// freezes.
	unix.Sync()
	root, err := os.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	err = ioctl(root.Fd(), freezeFS, nil)
	if errors.Is(err, unix.EBUSY) {
		// A user has frozen the file system already.
		return nil
	}
	return err
}
