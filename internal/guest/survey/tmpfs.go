package survey

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// docs/limits.md states these.
const (
	maxNames        = 100_000
	maxFileBytes    = 1 << 20
	maxContentBytes = 8 << 20
)

// maxDigestBytes is how much the survey of a whole guest reads. The host asks again if it needs more.
const maxDigestBytes = 64 << 20

type memoryFile struct {
	guestproto.MemoryFile
	guestproto.Entry
	allocated int64 // its bytes but for holes
}

// sendMemoryFiles sends the names that lead to within or are under it. The newest files are
// the first to get their content sent, and to get a digest, for which it reads up to digestBytes.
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
	err := j.Send(&f.MemoryFile)
	if err == nil {
		err = j.Send(&f.Entry)
	}
	if err == nil && f.Content {
		_, err = j.SendContent(bytes.NewReader(content))
	}
	return err
}

// digest sums up the blocks of a file that are not all zeros, with their places. So it is the
// same whether zeros are stored or are a hole, and a hole need not be read.
type digest uint64

const digestBlock = 64 << 10

// add takes data from an offset that is a multiple of digestBlock.
func (d *digest) add(offset int64, data []byte) {
	for block := range slices.Chunk(data, digestBlock) {
		if slices.ContainsFunc(block, func(b byte) bool { return b != 0 }) {
			record := make([]byte, 0, 24)
			for _, number := range []uint64{uint64(*d), uint64(offset), xxhash.Sum64(block)} {
				record = binary.LittleEndian.AppendUint64(record, number)
			}
			*d = digest(xxhash.Sum64(record))
		}
		offset += digestBlock
	}
}

// value is never 0, which stands for no digest.
func (d *digest) value() uint64 { return max(uint64(*d), 1) }

// digestOfFile returns 0 if the file cannot be read.
func digestOfFile(name string) uint64 {
	file, err := os.Open(name)
	if err != nil {
		return 0
	}
	defer file.Close()
	var sum digest
	block := make([]byte, digestBlock)
	for offset := int64(0); ; offset += digestBlock {
		data, err := file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) { // only a hole is left
			return sum.value()
		} else if err != nil {
			return 0
		}
		offset = data - data%digestBlock
		n, err := file.ReadAt(block, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0
		}
		sum.add(offset, block[:n])
	}
}

// walker finds the names on tmpfs that lead to one path or are under it.
type walker struct {
	table  mountTable
	within string
	files  []memoryFile
}

// findMemoryFiles returns what it found, even with an error.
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
		return nil //nolint:nilerr // it is missing, or its path is too long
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

// childrenOf returns the names to visit in a folder: just more than the limit, if it has that many.
func (w *walker) childrenOf(folder string) []string {
	if !isUnder(folder, w.within) {
		next, _, _ := strings.Cut(strings.TrimPrefix(w.within[len(folder):], "/"), "/")
		return []string{next}
	}
	f, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(maxNames + len(w.table.points) + 1) // it fails for an empty folder
	slices.Sort(names)
	return names
}

func describeFile(name string, stat *syscall.Stat_t) memoryFile {
	f := memoryFile{
		MemoryFile: guestproto.MemoryFile{Inode: stat.Ino, Changed: stat.Ctim.Nano()},
		Entry:      guestproto.Entry{Path: name, Mode: stat.Mode, UID: stat.Uid, GID: stat.Gid, Size: stat.Size, Modified: stat.Mtim.Nano()},
		allocated:  stat.Blocks * 512,
	}
	if stat.Mode&syscall.S_IFMT == syscall.S_IFLNK {
		f.Target, _ = os.Readlink(name) // nothing runs that could remove it
	}
	return f
}
