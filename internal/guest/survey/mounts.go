package survey

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// mountTable sorts the guest's mount points by what is visible at them.
type mountTable struct {
	// points has every mount point.
	points map[string]bool
	// inMemory has the points at which a tmpfs or ramfs is visible.
	inMemory []string
	// others has the points that show anything else than the disk's own folder of that path.
	others []string
}

// mountInfo is one line of /proc/self/mountinfo.
type mountInfo struct {
	device string
	// source is the folder of the mounted file system that is shown at point.
	source string
	point  string
	fstype string
}

func parseMountInfo(line string) (m mountInfo, ok bool) {
	before, after, _ := strings.Cut(line, " - ")
	fields := strings.Fields(before)
	if len(fields) < 5 {
		return mountInfo{}, false
	}
	fstype, _, _ := strings.Cut(after, " ")
	return mountInfo{device: fields[2], source: unescape(fields[3]), point: unescape(fields[4]), fstype: fstype}, true
}

func readMounts() (mountTable, error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return mountTable{}, err
	}
	table := mountTable{points: map[string]bool{}}
	var pointsInOrder []string
	// Of several mounts at one point, the last is on top.
	topmost := map[string]mountInfo{}
	for line := range strings.Lines(string(text)) {
		m, ok := parseMountInfo(line)
		if !ok {
			continue
		}
		if !table.points[m.point] {
			pointsInOrder = append(pointsInOrder, m.point)
		}
		table.points[m.point] = true
		topmost[m.point] = m
	}
	for _, point := range pointsInOrder {
		switch m := topmost[point]; {
		case m.fstype == "tmpfs" || m.fstype == "ramfs":
			if !isHidden(point) {
				table.inMemory = append(table.inMemory, point)
			}
		case m.device != topmost["/"].device || m.source != point:
			table.others = append(table.others, point)
		}
	}
	return table, nil
}

// MemoryMounts returns the points at which a tmpfs or ramfs is visible.
func MemoryMounts() ([]string, error) {
	table, err := readMounts()
	return table.inMemory, err
}

// unescape undoes the kernel's octal escapes in a path, such as \040 for a space.
func unescape(field string) string {
	var plain []byte
	for field != "" {
		escapeEnd := min(len(`\000`), len(field))
		code, err := strconv.ParseUint(field[1:escapeEnd], 8, 8)
		if field[0] == '\\' && err == nil {
			plain = append(plain, byte(code))
			field = field[escapeEnd:]
		} else {
			plain = append(plain, field[0])
			field = field[1:]
		}
	}
	return string(plain)
}

// isHidden reports whether the tmpfs at point is covered by a later mount on a folder above it.
func isHidden(point string) bool {
	var stat unix.Statfs_t
	if err := unix.Statfs(point, &stat); err != nil {
		return true
	}
	return stat.Type != unix.TMPFS_MAGIC && stat.Type != unix.RAMFS_MAGIC
}

func (t mountTable) send(j *guestproto.Job) error {
	for _, point := range t.inMemory {
		var root syscall.Stat_t
		if err := syscall.Lstat(point, &root); err != nil {
			return err
		}
		if err := j.Send(&guestproto.Mount{Path: point, InMemory: true, Changed: root.Ctim.Nano()}); err != nil {
			return err
		}
	}
	for _, point := range t.others {
		if err := j.Send(&guestproto.Mount{Path: point}); err != nil {
			return err
		}
	}
	return nil
}

// mountsVersion returns the value for guestproto.Surveyed.Mounts. If it fails, it returns a value
// that equals no other.
//
// The kernel numbers all the mounts of one boot in order. So the number of a new mount, which is
// attached nowhere, counts the mounts before it. The ctime of /proc tells one boot from another.
// The kernel's boot_id would not do that, since it is chosen when it is first read, and so differs
// in each copy of a machine.
func mountsVersion() string {
	var proc unix.Statx_t
	fd, err := unix.OpenTree(unix.AT_FDCWD, "/proc", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil {
		defer unix.Close(fd)
		err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID_UNIQUE|unix.STATX_CTIME, &proc)
	}
	if err != nil {
		return fmt.Sprint("unknown at ", time.Now().UnixNano())
	}
	return fmt.Sprint(proc.Ctime.Sec, proc.Ctime.Nsec, proc.Mnt_id)
}
