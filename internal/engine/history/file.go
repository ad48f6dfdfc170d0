package history

import (
	"bytes"
	"path"
	"syscall"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/access"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// maxTextBytes is the size of the largest file that gets a patch.
const maxTextBytes = 1 << 20

// file is a file, folder or other entry in a view, on the disk or on tmpfs.
// A nil *file stands for a path at which nothing is, and its methods accept that.
type file struct {
	guestproto.Entry
	stamp ext4.Stamp
	// inode is nil for a file on tmpfs, and for one from withContent. The remaining fields are
	// only for such a file.
	inode *ext4.Inode

	// contentKnown says whether the survey had room for the content.
	contentKnown bool
	content      []byte
	// digest is a hash of the content, or 0 if the survey gave none.
	digest uint64
}

// diskFile returns the file for an inode, or nil if the inode is nil.
func diskFile(name string, inode *ext4.Inode) (*file, error) {
	if inode == nil {
		return nil, nil
	}
	target, err := inode.Target()
	if err != nil {
		return nil, err
	}
	entry := guestproto.Entry{
		Path:     name,
		Mode:     inode.Mode,
		UID:      inode.UID,
		GID:      inode.GID,
		Size:     inode.Size,
		Modified: inode.Modified,
		Target:   target,
	}
	return &file{Entry: entry, stamp: inode.Stamp, inode: inode}, nil
}

func (f *file) isRegular() bool { return f != nil && f.HasContent() }

func (f *file) isFolder() bool { return f != nil && f.Mode&syscall.S_IFMT == syscall.S_IFDIR }

// withContent returns a copy of a regular file that has another content.
func (f *file) withContent(content string) *file {
	changed := &file{Entry: f.Entry, stamp: f.stamp, contentKnown: true, content: []byte(content)}
	changed.Size = int64(len(content))
	return changed
}

// equal reports whether two files have the same content, target, type, mode and owner. Their times
// count only where the content is unknown.
func equal(a, b *file) (bool, error) {
	switch {
	case a == nil || b == nil:
		return a == b, nil
	case a.inode != nil && b.inode != nil:
		return a.inode.Equal(b.inode)
	case a.Mode != b.Mode || a.UID != b.UID || a.GID != b.GID || a.Target != b.Target:
		return false, nil
	case a.contentKnown && b.contentKnown:
		return bytes.Equal(a.content, b.content), nil
	case a.digest != 0 && b.digest != 0:
		return a.Size == b.Size && a.digest == b.digest, nil
	}
	return !a.isRegular() || a.stamp == b.stamp, nil
}

// text returns a file's content for a patch, or the reason why it can have no patch.
// Anything but a regular file counts as empty.
func (f *file) text() (content []byte, omitted api.Omission, err error) {
	if !f.isRegular() {
		return nil, "", nil
	}
	if f.Size > maxTextBytes || (f.inode == nil && !f.contentKnown) {
		return nil, api.OmittedLarge, nil
	}
	content = f.content
	if f.inode != nil {
		content, err = f.inode.Read(maxTextBytes)
		if err != nil {
			return nil, "", err
		}
	}
	if bytes.IndexByte(content, 0) >= 0 || !utf8.Valid(content) {
		return nil, api.OmittedBinary, nil
	}
	return content, "", nil
}

// describe returns the file as the API shows it.
func (f *file) describe() *api.File {
	if f == nil {
		return nil
	}
	entry := f.Entry
	entry.Path = path.Base(entry.Path)
	return new(access.FileView(&entry))
}
