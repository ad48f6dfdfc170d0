package survey

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// These bound the names in a survey, and the content that is sent for one file and for all files.
// docs/reference/limits.md states them.
const (
	maxNames        = 100_000
	maxFileBytes    = 1 << 20
	maxContentBytes = 8 << 20
)

// maxDigestBytes is how much the survey of a whole guest reads to compute digests. If the host
// needs more digests, it asks again for a single path.
const maxDigestBytes = 64 << 20

// memoryFile is the two messages that describe a name on tmpfs.
type memoryFile struct {
	guestproto.MemoryFile
	guestproto.Entry
	// allocated is the file's size without its holes.
	allocated int64
}

// sendMemoryFiles sends the names on tmpfs that lead to within or are under it. It sends the
// content of small files, and reads up to digestBytes of the others for their digests. The newest
// files come first, so they get what the limits allow. If there are too many names, it sends those
// that it found and then returns an error.
func sendMemoryFiles(j *guestproto.Job, table mountTable, within string, digestBytes int64) error {
	files, incomplete := findMemoryFiles(table, within)
	slices.SortStableFunc(files, func(a, b memoryFile) int { return cmp.Compare(b.Changed, a.Changed) })
	contentBytes := int64(maxContentBytes)
	for _, f := range files {
		var content []byte
		if f.HasContent() && f.Size <= min(contentBytes, maxFileBytes) {
			var err error
			content, err = os.ReadFile(f.Path)
			f.Content = err == nil
			contentBytes -= f.Size
		}
		switch {
		case f.Content:
			var sum digest
			sum.add(0, content)
			f.Digest = sum.value()
		case f.HasContent() && f.allocated <= digestBytes:
			f.Digest = digestOfFile(f.Path)
			digestBytes -= f.allocated
		}
		if err := f.send(j, content); err != nil {
			return err
		}
	}
	return incomplete
}

func (f *memoryFile) send(j *guestproto.Job, content []byte) error {
	if err := j.Send(&f.MemoryFile); err != nil {
		return err
	}
	if err := j.Send(&f.Entry); err != nil {
		return err
	}
	if !f.Content {
		return nil
	}
	_, err := j.SendContent(bytes.NewReader(content))
	return err
}

// walker finds the names on tmpfs that lead to one path or are under it.
type walker struct {
	table  mountTable
	within string
	files  []memoryFile
}

// findMemoryFiles returns the names on tmpfs that lead to within or are under it. With an error, it
// still returns the names that it found before.
func findMemoryFiles(table mountTable, within string) ([]memoryFile, error) {
	w := &walker{table: table, within: within}
	for _, point := range table.inMemory {
		if !isUnder(point, within) && !isUnder(within, point) {
			continue
		}
		if err := w.visit(point); err != nil {
			return w.files, err
		}
	}
	return w.files, nil
}

// isUnder reports whether a path is folder, or is inside it. It repeats ext4.Under, since that
// package would bring the host's page store into the agent.
func isUnder(name, folder string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(folder, "/")+"/")
}

// visit adds a name and what is in it. The root folder of a mount is not itself added.
func (w *walker) visit(name string) error {
	var stat syscall.Stat_t
	if syscall.Lstat(name, &stat) != nil {
		return nil //nolint:nilerr // The name is missing, or its path is too long.
	}
	isFolder := stat.Mode&syscall.S_IFMT == syscall.S_IFDIR
	if !isFolder || !w.table.points[name] {
		if len(w.files) == maxNames {
			return fmt.Errorf("there are more than %d names on tmpfs", maxNames)
		}
		w.files = append(w.files, describeFile(name, &stat))
	}
	if !isFolder {
		return nil
	}
	for _, child := range w.childrenOf(name) {
		child = path.Join(name, child)
		if w.table.points[child] {
			continue
		}
		if err := w.visit(child); err != nil {
			return err
		}
	}
	return nil
}

// childrenOf returns the names to visit in a folder. In a huge folder it stops just beyond
// maxNames, which is enough for visit to report the limit.
func (w *walker) childrenOf(folder string) []string {
	if !isUnder(folder, w.within) {
		// The folder is above within, so only the next name on the way there matters.
		next, _, _ := strings.Cut(strings.TrimPrefix(w.within[len(folder):], "/"), "/")
		return []string{next}
	}
	f, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer f.Close()
	// Readdirnames returns io.EOF for an empty folder.
	names, _ := f.Readdirnames(maxNames + len(w.table.points) + 1)
	slices.Sort(names)
	return names
}

func describeFile(name string, stat *syscall.Stat_t) memoryFile {
	const statBlockSize = 512
	f := memoryFile{
		MemoryFile: guestproto.MemoryFile{Inode: stat.Ino, Changed: stat.Ctim.Nano()},
		Entry: guestproto.Entry{
			Path:     name,
			Mode:     stat.Mode,
			UID:      stat.Uid,
			GID:      stat.Gid,
			Size:     stat.Size,
			Modified: stat.Mtim.Nano(),
		},
		allocated: stat.Blocks * statBlockSize,
	}
	if stat.Mode&syscall.S_IFMT == syscall.S_IFLNK {
		// This cannot fail, since no program is running that could remove the link.
		f.Target, _ = os.Readlink(name)
	}
	return f
}
