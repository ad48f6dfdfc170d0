package foldersync

import (
	"crypto/sha256"
	"maps"
	"path"
	"strings"

	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// An attach or a detach replaces all the files under a folder, and a sync must not take that for changes
// to carry. So a record also notes which copies of volumes its files were in. Such a note has the
// volume's path from the synced folder, with a slash before it, which no file's path has.

// volumeNotes returns the notes of the volumes that hold the machine's folder at root, or lie in it.
func volumeNotes(root string, attached []catalog.Attachment) notes {
	all := notes{}
	// Of two volumes that hold the folder, the later is the inner one.
	for _, a := range attached {
		n := note{agreed: version{content: content{symlink, digestOf(sha256.Sum256([]byte(a.ID)))}}}
		switch {
		case a.Refused:
		case ext4.Under(root, a.Path):
			all["/"] = n
		case ext4.Under(a.Path, root):
			all[path.Join("/", strings.TrimPrefix(a.Path, root))] = n
		}
	}
	return all
}

// withoutReplaced returns the notes without those of files that a volume has replaced since. volumes is
// what volumeNotes returns now.
func (n notes) withoutReplaced(volumes notes) notes {
	noted := notes{}
	for name, value := range n {
		if path.IsAbs(name) {
			noted[name] = value
		}
	}
	replaced := volumes.differences(noted)
	if len(replaced) == 0 {
		return n
	}
	kept := maps.Clone(n)
	for folder := range replaced {
		maps.DeleteFunc(kept, func(name string, _ note) bool { return ext4.Under("/"+name, folder) })
	}
	return kept
}
