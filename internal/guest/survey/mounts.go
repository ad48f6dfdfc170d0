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

// mountTable is the guest's mounts, by their points.
type mountTable struct {
	points   map[string]bool // all of them
	inMemory []string        // where a tmpfs is on top
	others   []string        // where anything else is, but the disk's own folder of that path
}

func readMounts() (mountTable, error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return mountTable{}, err
	}
	type mount struct{ device, source, kind string }
	var inOrder []string
	top := map[string]mount{}
	table := mountTable{points: map[string]bool{}}
	for line := range strings.Lines(string(text)) {
		before, after, _ := strings.Cut(line, " - ")
		fields := strings.Fields(before)
		if len(fields) < 5 {
			continue
		}
		point := unescape(fields[4])
		if !table.points[point] {
			inOrder = append(inOrder, point)
		}
		kind, _, _ := strings.Cut(after, " ")
		table.points[point], top[point] = true, mount{device: fields[2], source: unescape(fields[3]), kind: kind}
	}
	for _, point := range inOrder {
		switch m := top[point]; {
		case m.kind == "tmpfs" || m.kind == "ramfs":
			if !isHidden(point) {
				table.inMemory = append(table.inMemory, point)
			}
		case m.device != top["/"].device || m.source != point:
			table.others = append(table.others, point)
		}
	}
	return table, nil
}

// unescape undoes the kernel's octal escapes in a path.
func unescape(field string) string {
	var plain []byte
	for rest := field; rest != ""; {
		code, err := strconv.ParseUint(rest[1:min(4, len(rest))], 8, 8)
		if rest[0] == '\\' && err == nil {
			plain, rest = append(plain, byte(code)), rest[min(4, len(rest)):]
		} else {
			plain, rest = append(plain, rest[0]), rest[1:]
		}
	}
	return string(plain)
}

// isHidden reports whether a later mount above the point of a tmpfs has covered it.
func isHidden(point string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(point, &fs) != nil || fs.Type != unix.TMPFS_MAGIC && fs.Type != unix.RAMFS_MAGIC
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

// countMounts returns guestproto.Surveyed's Mounts. The kernel numbers all the mounts of a boot
// in order, so the number of one that is made here, and attached nowhere, counts them. The ctime
// of /proc tells one boot from another. The kernel's boot_id would not do: it is chosen when it
// is first read, and so differs in each copy.
func countMounts() string {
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
