package guest

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// identify sets the clock, the randomness and the name of a machine that was just booted or loaded.
func (a *agent) identify(m *guestproto.Identify) error {
	if err := setClock(m.UnixNanos); err != nil {
		return err
	}
	if err := reseed(m.Seed); err != nil {
		return err
	}
	// A held copy must keep the files exactly as its commit has them.
	if !m.Hold {
		a.name.set(m.Hostname)
	}
	return nil
}

// setClock sets the wall clock. It ignores EINVAL, with which the kernel refuses a time before the
// guest's own boot.
func setClock(unixNanos int64) error {
	now := unix.NsecToTimespec(unixNanos)
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &now); err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("set clock: %w", err)
	}
	return nil
}

// entropy is /dev/urandom. It is opened at the first Identify and stays open, so that no later
// change to /dev can keep a fork from being reseeded.
var entropy *os.File

// reseed makes the kernel's random generator differ from that of every other fork.
func reseed(seed []byte) error {
	if entropy == nil {
		file, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		entropy = file
	}
	// info is the kernel's struct rand_pool_info.
	var info struct {
		bits, size int32
		buf        [64]byte
	}
	info.size = int32(copy(info.buf[:], seed))
	info.bits = 8 * info.size
	if err := ioctl(entropy.Fd(), unix.RNDADDENTROPY, unsafe.Pointer(&info)); err != nil {
		return fmt.Errorf("reseed: %w", err)
	}
	if err := ioctl(entropy.Fd(), unix.RNDRESEEDCRNG, nil); err != nil {
		return fmt.Errorf("reseed: %w", err)
	}
	return nil
}
