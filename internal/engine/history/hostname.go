package history

import (
	"slices"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/guest/netfiles"
)

// The agent adopts an image's network files at its first boot, and writes each fork's name into them.
// That is no command's doing, so history shows those files as adopted, and without the name.

// withoutMachineName returns the file that history shows at a path, where the view has f.
func (v *view) withoutMachineName(path string, f *file) (*file, error) {
	if path == netfiles.AdoptedMark {
		return nil, nil
	}
	if !slices.Contains(netfiles.Paths, path) || f != nil && (f.inode == nil || f.Size > netfiles.MaxBytes) {
		return f, nil
	}
	mark, err := v.disk.Find(netfiles.AdoptedMark)
	if err != nil || mark != nil && !f.isRegular() {
		return f, err
	}
	shown := &file{contentKnown: true}
	var stored []byte
	if f.isRegular() {
		shown.Entry, shown.stamp = f.Entry, f.stamp
		if stored, err = f.inode.Read(netfiles.MaxBytes); err != nil {
			return nil, err
		}
	}
	content := string(stored)
	if mark == nil {
		shown.Entry = guestproto.Entry{Path: path, Mode: syscall.S_IFREG | netfiles.Mode, Modified: shown.Modified}
		content = netfiles.Adopted(path, content)
	}
	shown.content = []byte(netfiles.WithoutName(path, content))
	shown.Size = int64(len(shown.content))
	return shown, nil
}
