package limits

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/survey"
)

// growMounts lets each tmpfs that has a default share of the memory keep that share. The memory is in
// pages.
func growMounts(oldMemory, newMemory int64) error {
	points, err := survey.MemoryMounts()
	if err != nil {
		return err
	}
	for _, point := range append(points, "/dev") {
		var stat unix.Statfs_t
		if err := unix.Statfs(point, &stat); err != nil {
			continue
		}
		if pages, ok := keepShare(int64(stat.Blocks), oldMemory, newMemory); ok {
			setMountOption(point, "nr_blocks", pages)
		}
		if inodes, ok := keepShare(int64(stat.Files), oldMemory, newMemory); ok {
			setMountOption(point, "nr_inodes", inodes)
		}
	}
	return nil
}

// keepShare returns the same share of newMemory as count is of oldMemory, if that is a default share.
// The kernel's default is 50%, and systemd gives 20% to /run and 10% to each user's folder in it.
func keepShare(count, oldMemory, newMemory int64) (newCount int64, isDefault bool) {
	for _, percent := range []int64{50, 20, 10} {
		// The share may have been rounded either way.
		if roundedDown := oldMemory * percent / 100; count == roundedDown || count == roundedDown+1 {
			return newMemory * percent / 100, true
		}
	}
	return 0, false
}

// setMountOption changes one option of a mounted file system, if it can. Unlike a remount, it keeps
// the mount's flags.
func setMountOption(point, option string, value int64) {
	fd, err := unix.Fspick(unix.AT_FDCWD, point, unix.FSPICK_CLOEXEC)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if err := unix.FsconfigSetString(fd, option, strconv.FormatInt(value, 10)); err == nil {
		_ = unix.FsconfigReconfigure(fd)
	}
}
