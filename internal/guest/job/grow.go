package job

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/guest/limits"
)

// RootDevice is the guest's disk.
const RootDevice = "/dev/vda"

// pollPause is the time between checks for added hardware, which nothing announces without udev.
// The loops have no deadline, because the host has one.
const pollPause = 10 * time.Millisecond

// grow puts added vCPUs, disk space and memory to use. It tries all three even if one fails.
func grow(req *guestproto.Request) error {
	cpuErr := onlineCPUs(int(req.VCPU))
	diskErr := GrowRoot(req.DiskBytes)
	memoryErr := awaitMemory(req.Added)
	if memoryErr == nil {
		memoryErr = limits.FollowMemory()
	}
	return errors.Join(cpuErr, diskErr, memoryErr)
}

// GrowRoot waits until the kernel sees a disk of at least the given size, and then gives the root
// file system that size. A size of 0 stands for the whole disk, which has no slots at a boot.
func GrowRoot(size int64) error {
	diskSize, err := awaitDiskSize(size)
	if err != nil {
		return err
	}
	return growFileSystem("/", cmp.Or(size, diskSize))
}

// growFileSystem gives the ext4 file system at a folder a size, which its device must have.
func growFileSystem(folder string, size int64) error {
	const (
		ext4ResizeFS = 0x40086610 // EXT4_IOC_RESIZE_FS
		blockSize    = 4096
	)
	root, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	blocks := size / blockSize
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, root.Fd(), ext4ResizeFS, uintptr(unsafe.Pointer(&blocks)))
	if errno != 0 {
		return fmt.Errorf("grow the file system: %w", errno)
	}
	return nil
}

// awaitDiskSize returns the size of the disk, once that is at least minBytes.
func awaitDiskSize(minBytes int64) (int64, error) {
	device, err := os.Open(diskDevice())
	if err != nil {
		return 0, err
	}
	defer device.Close()
	for {
		size, err := device.Seek(0, io.SeekEnd)
		if err != nil || size >= minBytes {
			return size, err
		}
		time.Sleep(pollPause)
	}
}

// onlineCPUs brings the first count CPUs online. CPU 0 always is.
func onlineCPUs(count int) error {
	for cpu := 1; cpu < count; cpu++ {
		path := fmt.Sprintf("/sys/devices/system/cpu/cpu%d/online", cpu)
		if err := os.WriteFile(path, []byte("1"), 0); err != nil {
			return err
		}
	}
	return nil
}

// awaitMemory waits until the kernel has the bytes of memory that were added since the boot. It
// puts all such memory in its Movable zone.
func awaitMemory(added int64) error {
	for {
		zones, err := os.ReadFile("/proc/zoneinfo")
		if err != nil {
			return err
		}
		_, movable, _ := strings.Cut(string(zones), " Movable\n")
		_, present, _ := strings.Cut(movable, "present")
		// If there is no such zone yet, pages stays 0.
		var pages int64
		_, _ = fmt.Sscan(present, &pages)
		if pages*int64(os.Getpagesize()) >= added {
			return nil
		}
		time.Sleep(pollPause)
	}
}
