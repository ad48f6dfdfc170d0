package job

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// RootDevice is the guest's disk.
const RootDevice = "/dev/vda"

// GrowRoot makes the root file system fill the disk, once the kernel sees that
// it has at least the given size.
func GrowRoot(atLeast int64) error {
	const resizeFS, blockSize = 0x40086610, 4096 // EXT4_IOC_RESIZE_FS
	device, err := os.Open(RootDevice)
	if err != nil {
		return err
	}
	defer device.Close()
	size, err := device.Seek(0, io.SeekEnd)
	for ; err == nil && size < atLeast; size, err = device.Seek(0, io.SeekEnd) {
		time.Sleep(pollPause)
	}
	if err != nil {
		return err
	}
	root, err := os.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	blocks := size / blockSize
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, root.Fd(), resizeFS, uintptr(unsafe.Pointer(&blocks))); errno != 0 {
		return fmt.Errorf("grow the file system: %w", errno)
	}
	return nil
}

// pollPause is for what gives no event without udev. The host has the deadline.
const pollPause = 10 * time.Millisecond

func onlineCPUs(count int) error {
	for cpu := 1; cpu < count; cpu++ {
		if err := os.WriteFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/online", cpu), []byte("1"), 0); err != nil {
			return err
		}
	}
	return nil
}

// awaitMemory waits for added memory, which the kernel makes its movable zone.
func awaitMemory(added int64) error {
	for ; ; time.Sleep(pollPause) {
		zones, err := os.ReadFile("/proc/zoneinfo")
		if err != nil {
			return err
		}
		_, movable, _ := strings.Cut(string(zones), " Movable\n")
		_, present, _ := strings.Cut(movable, "present")
		var pages int64
		if _, _ = fmt.Sscan(present, &pages); pages*int64(os.Getpagesize()) >= added {
			return nil
		}
	}
}
