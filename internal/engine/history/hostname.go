package history

import (
	"slices"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/guest/loginpath"
	"github.com/ramet-vm/ramet/internal/guest/netfiles"
)

// The agent adopts an image's network files at its first boot, adds two files of its own to /etc, and
// writes each fork's name into the network files. That is no command's doing, so history leaves it out.

// bootFiles has the content of each file that a boot adds.
var bootFiles = map[string]string{netfiles.AdoptedMark: "", loginpath.File: loginpath.Script}

// withoutBootFile returns nil for one of the bootFiles that is as the agent wrote it, and otherwise f.
func withoutBootFile(f *file) (*file, error) {
	if !f.isRegular() || f.inode == nil {
		return f, nil
	}
	written, ok := bootFiles[f.Path]
	if !ok || f.Size != int64(len(written)) {
		return f, nil
	}
	content, _, err := f.text()
	if err != nil || string(content) == written {
		return nil, err
	}
	return f, nil
}

// isAdopted reports whether a boot has adopted the network files on the view's disk.
func (v *view) isAdopted() (bool, error) {
	mark, err := v.disk.Find(netfiles.AdoptedMark)
	return mark != nil, err
}

// afterFirstBoot returns what is at a path once the disk has had its first boot, where the view has f.
func (v *view) afterFirstBoot(path string, f *file) (*file, error) {
	if !slices.Contains(netfiles.Paths, path) || f != nil && (f.inode == nil || f.Size > netfiles.MaxBytes) {
		return f, nil
	}
	if adopted, err := v.isAdopted(); err != nil || adopted {
		return f, err
	}
	made := &file{Entry: guestproto.Entry{Path: path, Mode: syscall.S_IFREG | netfiles.Mode}}
	var stored []byte
	if f.isRegular() {
		made.Modified, made.stamp = f.Modified, f.stamp
		var err error
		if stored, err = f.inode.Read(netfiles.MaxBytes); err != nil {
			return nil, err
		}
	}
	return made.withContent(netfiles.WithoutName(path, netfiles.Adopted(path, string(stored)))), nil
}

// withoutMachineName returns a file of the disk without the name that the agent wrote into it.
func withoutMachineName(f *file) (*file, error) {
	if !f.isRegular() || f.inode == nil || f.Size > netfiles.MaxBytes || !slices.Contains(netfiles.Paths, f.Path) {
		return f, nil
	}
	stored, err := f.inode.Read(netfiles.MaxBytes)
	if err != nil {
		return nil, err
	}
	return f.withContent(netfiles.WithoutName(f.Path, string(stored))), nil
}

// startOfChange returns the file that a diff compares the newer view's with, where the older view has
// before. It leaves out a first boot only if one lies between the two. Otherwise a user could hide every
// edit of the network files by removing their mark.
func startOfChange(older, newer *view, path string, before *file) (*file, error) {
	if !slices.Contains(netfiles.Paths, path) {
		return before, nil
	}
	if adopted, err := newer.isAdopted(); err != nil || !adopted {
		return before, err
	}
	return older.afterFirstBoot(path, before)
}
