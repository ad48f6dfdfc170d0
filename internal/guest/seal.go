package guest

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const freezeFS = 0xc0045877 // FIFREEZE

// sealDisk writes out all that the guest has not, and lets nothing write again.
// The disk then boots as after a clean shutdown.
func sealDisk() error {
	unix.Sync() // file systems on loop devices write to the root's files
	root, err := os.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	if err := ioctl(root.Fd(), freezeFS, nil); !errors.Is(err, unix.EBUSY) { // EBUSY: a user froze it
		return err
	}
	return nil
}
