package job

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// slot is the number of one of the disk's slots. A slot is mounted through a loop device, because the
// root file system holds the disk exclusively, and the kernel would refuse a partition.
type slot int

const (
	loopControl = "/dev/loop-control"
	// firstSlotLoop is the number of the loop device of slot 0. It is far from those that programs get.
	firstSlotLoop = 1000
	// With these options, a file system that is only read adds nothing to commits.
	slotFlags   = unix.MS_NOATIME
	slotOptions = "noinit_itable,no_prefetch_block_bitmaps"

	// FreezeFS and thawFS are the ioctls FIFREEZE and FITHAW.
	FreezeFS = 0xc0045877
	thawFS   = 0xc0045878
)

// slottedDevice is the disk's name once it has slots. The disk is then far larger than the root file
// system, and a resize2fs of RootDevice would spread the root over the volumes.
const slottedDevice = "/dev/.ramet-disk"

// diskDevice returns the name that the disk has now.
func diskDevice() string {
	if unix.Access(slottedDevice, unix.F_OK) == nil {
		return slottedDevice
	}
	return RootDevice
}

func (s slot) loop() int      { return firstSlotLoop + int(s) }
func (s slot) device() string { return fmt.Sprint("/dev/loop", s.loop()) }

// isBound reports whether the slot has its loop device.
func (s slot) isBound() bool {
	return unix.Access(fmt.Sprintf("/sys/block/loop%d/loop", s.loop()), unix.F_OK) == nil
}

// SlotBytes returns how many bytes of the mounted slots are in use. It runs after every command, so
// it asks by the devices' numbers and reads no table of mounts.
func SlotBytes() (used int64) {
	const loopMajor = 7
	if unix.Access("/sys/module/loop", unix.F_OK) != nil {
		return 0
	}
	for s := range slot(guestproto.Slots) {
		var stat unix.Ustat_t
		if unix.Ustat(int(unix.Mkdev(loopMajor, uint32(s.loop()))), &stat) == nil {
			used += guestproto.SlotSize - int64(stat.Tfree)*pageSize
		}
	}
	return used
}

// mountSlot answers OpMountSlot.
func (j job) mountSlot(s slot, path string) error {
	if err := ignoreMissing(os.Rename(RootDevice, slottedDevice)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	if path == "/" {
		return errors.New("a volume cannot be mounted over the root folder")
	}
	if err := s.bind(); err != nil {
		return err
	}
	if err := s.mount(path); err != nil {
		return errors.Join(err, s.unbind())
	}
	if j.uid != 0 && isEmptyFolder(path) {
		// The volume is mounted, and is of use even if it stays root's.
		_ = os.Chown(path, int(j.uid), int(j.gid))
	}
	return j.Send(&guestproto.Entry{Path: path})
}

func isEmptyFolder(path string) bool {
	folder, err := os.Open(path)
	if err != nil {
		return false
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

func (s slot) mount(path string) error {
	return pathError("mount", path, unix.Mount(s.device(), path, "ext4", slotFlags, slotOptions))
}

// bind makes the slot's loop device.
func (s slot) bind() error {
	if _, err := awaitDiskSize(guestproto.SlottedDiskSize); err != nil {
		return err
	}
	if err := s.controlLoop(unix.LOOP_CTL_ADD); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	// Direct I/O keeps the guest from caching each page twice, and from caching what the slot held before.
	disk, err := os.OpenFile(diskDevice(), os.O_RDWR|unix.O_DIRECT, 0)
	if err != nil {
		return err
	}
	defer disk.Close()
	loop, err := os.OpenFile(s.device(), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer loop.Close()
	return pathError("configure", s.device(), unix.IoctlLoopConfigure(int(loop.Fd()), &unix.LoopConfig{
		Fd: uint32(disk.Fd()),
		Info: unix.LoopInfo64{
			Offset:    uint64(guestproto.SlotOffset(int(s))),
			Sizelimit: guestproto.SlotSize,
			Flags:     unix.LO_FLAGS_DIRECT_IO,
		},
	}))
}

// unbind removes the slot's loop device. It fails with EBUSY if that is mounted in any namespace.
func (s slot) unbind() error {
	loop, err := os.OpenFile(s.device(), os.O_RDONLY|os.O_EXCL, 0)
	if err != nil {
		return err
	}
	err = errors.Join(unix.IoctlSetInt(int(loop.Fd()), unix.LOOP_CLR_FD, 0), loop.Close())
	if err != nil {
		return pathError("release", s.device(), err)
	}
	// The device is released at its last close, and udev may have it open for a moment.
	for errors.Is(s.controlLoop(unix.LOOP_CTL_REMOVE), unix.EBUSY) {
		time.Sleep(pollPause)
	}
	return nil
}

func (s slot) controlLoop(request uint) error {
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer control.Close()
	return pathError("control", s.device(), unix.IoctlSetInt(int(control.Fd()), request, s.loop()))
}

// unmount answers OpUnmountSlot. A user may have unmounted the slot already.
func (s slot) unmount(path string) error {
	if !s.isBound() {
		return nil
	}
	var device, folder unix.Stat_t
	if err := unix.Stat(s.device(), &device); err != nil {
		return pathError("stat", s.device(), err)
	}
	if unix.Stat(path, &folder) != nil || folder.Dev != device.Rdev {
		return s.unbind()
	}
	if err := unix.Unmount(path, 0); err != nil {
		return pathError("unmount", path, err)
	}
	if err := s.unbind(); err != nil {
		return errors.Join(err, s.mount(path))
	}
	return nil
}

// freezeSlot answers OpFreezeSlot.
func (j job) freezeSlot(s slot) error {
	thaw, err := s.freeze()
	if err != nil {
		return err
	}
	if j.Send(&guestproto.Chunk{}) == nil && j.Flush() == nil {
		// Whatever comes, the host is done with the slot.
		_, _ = guestproto.Next[*guestproto.End](j.Job)
	}
	return thaw()
}

// FreezeSlots flushes the file systems of all slots, and freezes them for good.
func FreezeSlots() {
	for s := range slot(guestproto.Slots) {
		// A volume that is broken must not keep the rest of the disk from being read.
		_, _ = s.freeze()
	}
}

// freeze flushes the slot's file system, and holds up all writes to it until thaw.
func (s slot) freeze() (thaw func() error, err error) {
	nothing := func() error { return nil }
	if !s.isBound() {
		return nothing, nil
	}
	root, err := s.openRoot()
	if err != nil {
		return nil, err
	}
	// The folder is closed with the job's process.
	err = unix.IoctlSetInt(int(root.Fd()), FreezeFS, 0)
	if errors.Is(err, unix.EBUSY) {
		// A user has frozen the file system, and so is the one to thaw it.
		return nothing, nil
	}
	thaw = func() error { return pathError("thaw", s.device(), unix.IoctlSetInt(int(root.Fd()), thawFS, 0)) }
	return thaw, pathError("freeze", s.device(), err)
}

// openRoot opens the root folder of the slot's file system, through a mount that is attached nowhere.
// That works wherever a user has moved the slot's own mount to, and whatever covers it.
func (s slot) openRoot() (*os.File, error) {
	fd, err := s.mountNowhere(false)
	if errors.Is(err, unix.EBUSY) {
		// A user has made the file system read-only, and all its mounts must agree on that.
		fd, err = s.mountNowhere(true)
	}
	if err != nil {
		return nil, pathError("open the file system of", s.device(), err)
	}
	return os.NewFile(uintptr(fd), s.device()), nil
}

// mountNowhere returns a descriptor of the new mount's root folder, which keeps the mount.
func (s slot) mountNowhere(readOnly bool) (fd int, err error) {
	config, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigSetString(config, "source", s.device()); err != nil {
		return 0, err
	}
	if readOnly {
		if err := unix.FsconfigSetFlag(config, "ro"); err != nil {
			return 0, err
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return 0, err
	}
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOATIME)
	if err != nil {
		return 0, err
	}
	defer unix.Close(mount)
	return unix.Openat(mount, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
}
