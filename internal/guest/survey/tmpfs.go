package survey

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guestproto"
)

// docs/limits.md states these.
const (
	maxNames        = 100_000
	maxFileBytes    = 1 << 20
	maxContentBytes = 8 << 20
)

type memoryFile struct {
	guestproto.MemoryFile
	guestproto.Entry
}

// sendMemoryFiles gives content to the newest files first.
func sendMemoryFiles(j *guestproto.Job) error {
	files, incomplete := findMemoryFiles()
	slices.SortStableFunc(files, func(a, b memoryFile) int { return cmp.Compare(b.Changed, a.Changed) })
	room := int64(maxContentBytes)
	for _, f := range files {
		var content []byte
		var err error
		if f.HasContent() && f.Size <= min(room, maxFileBytes) {
			content, err = os.ReadFile(f.Path)
			f.Content, room = err == nil, room-f.Size
		}
		if err = cmp.Or(j.Send(&f.MemoryFile), j.Send(&f.Entry)); err == nil && f.Content {
			_, err = j.SendContent(bytes.NewReader(content))
		}
		if err != nil {
			return err
		}
	}
	return incomplete
}

// findMemoryFiles returns what it found, even with an error.
func findMemoryFiles() (files []memoryFile, err error) {
	table, err := os.ReadFile("/proc/mounts")
	var mounts []string
	inMemory := map[string]bool{} // by mount point, of the mount on top
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); len(f) > 2 {
			point, _ := strconv.Unquote(`"` + strings.ReplaceAll(f[1], `"`, `\"`) + `"`) // the kernel escapes in octal
			if _, seen := inMemory[point]; !seen {
				mounts = append(mounts, point)
			}
			inMemory[point] = f[2] == "tmpfs" || f[2] == "ramfs"
		}
	}
	for i := 0; i < len(mounts) && err == nil; i++ {
		if !inMemory[mounts[i]] {
			continue
		}
		err = filepath.WalkDir(mounts[i], func(path string, d fs.DirEntry, err error) error {
			var stat syscall.Stat_t
			switch _, mounted := inMemory[path]; {
			case err != nil:
				return nil //nolint:nilerr // it is hidden by a later mount, or its path is too long
			case mounted && d.IsDir() && path != mounts[i]:
				return fs.SkipDir
			case mounted && (d.IsDir() || path != mounts[i]) || syscall.Lstat(path, &stat) != nil:
				return nil
			case len(files) == maxNames:
				return fmt.Errorf("there are more than %d names on tmpfs", maxNames)
			}
			f := memoryFile{
				guestproto.MemoryFile{Inode: stat.Ino, Changed: stat.Ctim.Nano()},
				guestproto.Entry{Path: path, Mode: stat.Mode, UID: stat.Uid, GID: stat.Gid, Size: stat.Size, Modified: stat.Mtim.Nano()},
			}
			if d.Type() == fs.ModeSymlink {
				f.Target, _ = os.Readlink(path) // nothing runs that could remove it
			}
			files = append(files, f)
			return nil
		})
	}
	return files, err
}
