package ramet

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/sparse"
	"github.com/ramet-vm/ramet/internal/sparse/sparsetar"
)

// Download copies a guest's file or tree to the local path to, by the rules of Upload. Whatever
// the guest sends, nothing is written outside the copy. Devices, pipes and setuid bits are left
// out. Only root can use keepOwners.
func (c *Client) Download(ctx context.Context, branch Ref, from, to string, keepOwners bool) error {
	tree, err := c.ReadSparseTree(ctx, branch, from)
	if err != nil {
		return err
	}
	defer tree.Close()
	info, err := os.Stat(to)
	isFolder := err == nil && info.IsDir()
	if isFolder || strings.HasSuffix(to, "/") {
		// The path is not cleaned, so that a link which the caller names is followed.
		to += "/" + baseName(from)
	}
	return localError(unpack(sparsetar.NewReader(tree), to, keepOwners))
}

var errOutsideTree = api.Errorf(api.CodeFileFailed, "the guest sent a name that is outside the tree").
	WithHint("Do not trust that machine.")

// unpack writes a tar file's first entry at the path target. If that entry is a folder, the
// other entries must lie in it. Otherwise they are ignored.
func unpack(archive *sparsetar.Reader, target string, keepOwners bool) error {
	top, err := archive.Next()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	u := unpacker{archive: archive, keepOwners: keepOwners}
	switch top.Typeflag {
	case tar.TypeDir:
		return u.unpackTree(top, target)
	case tar.TypeLink:
		// A hard link can only name a file that is not part of the copy.
		return errOutsideTree
	default:
		return u.unpackFile(top, target)
	}
}

// unpacker writes the entries of one tar file, which an untrusted guest made.
type unpacker struct {
	archive    *sparsetar.Reader
	keepOwners bool
	// root confines every write, even through links that the archive has made.
	root *os.Root
	// newFolders get their attributes last, because a mode may make a folder read-only.
	newFolders []newFolder
}

type newFolder struct {
	name   string
	header *tar.Header
}

func (u *unpacker) unpackFile(header *tar.Header, target string) (err error) {
	u.root, err = os.OpenRoot(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer u.root.Close()
	return u.add(filepath.Base(target), header)
}

func (u *unpacker) unpackTree(top *tar.Header, target string) (err error) {
	if os.Mkdir(target, 0o700) == nil {
		u.newFolders = append(u.newFolders, newFolder{".", top})
	} else if info, err := os.Lstat(target); err == nil && !info.IsDir() {
		// The target may be a link from an earlier download, which must not be followed.
		return &fs.PathError{Op: "copy a folder to", Path: target, Err: fs.ErrExist}
	}
	u.root, err = os.OpenRoot(target)
	if err != nil {
		return err
	}
	defer u.root.Close()

	if err := u.addEntriesOf(top.Name); err != nil {
		return err
	}
	for _, folder := range slices.Backward(u.newFolders) {
		err = errors.Join(err, u.setAttributes(folder.name, folder.header))
	}
	return err
}

// addEntriesOf adds the archive's remaining entries, which must all lie in its top folder.
func (u *unpacker) addEntriesOf(top string) error {
	relative := func(name string) (_ string, inside bool) {
		name, inside = strings.CutPrefix(name, top+"/")
		return name, inside && filepath.IsLocal(name)
	}
	for {
		header, err := u.archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		name, inside := relative(header.Name)
		if inside && header.Typeflag == tar.TypeLink {
			header.Linkname, inside = relative(header.Linkname)
		}
		if !inside {
			return errOutsideTree
		}
		if err := u.add(name, header); err != nil {
			return err
		}
	}
}

// add writes one entry. It skips the kinds that Download leaves out.
func (u *unpacker) add(name string, header *tar.Header) error {
	switch header.Typeflag {
	case tar.TypeDir:
		if u.root.Mkdir(name, 0o700) == nil {
			u.newFolders = append(u.newFolders, newFolder{name, header})
		}
		// MkdirAll accepts a folder that was there, and reports anything else in the way.
		return u.root.MkdirAll(name, 0o700)
	case tar.TypeReg, tar.TypeSymlink, tar.TypeLink:
		return u.replace(name, header)
	default:
		return nil
	}
}

// replace makes a file or a link under a temporary name, and then renames it. What had the name
// before is therefore replaced whole, and never written through.
func (u *unpacker) replace(name string, header *tar.Header) error {
	temporary := path.Join(path.Dir(name), ".ramet-"+rand.Text())
	// After a successful rename there is usually nothing left to remove.
	defer func() { _ = u.root.Remove(temporary) }()
	if err := u.create(temporary, header); err != nil {
		return err
	}
	// A hard link shares the attributes of the file that it names.
	if header.Typeflag != tar.TypeLink {
		if err := u.setAttributes(temporary, header); err != nil {
			return err
		}
	}
	return u.root.Rename(temporary, name)
}

func (u *unpacker) create(name string, header *tar.Header) error {
	switch header.Typeflag {
	case tar.TypeSymlink:
		return u.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return u.root.Link(header.Linkname, name)
	}
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// The agent of an old commit cannot tell holes from zeros.
	err = sparse.WriteFile(file, func(w sparse.Writer) error { return u.archive.CopyContent(sparse.SkipZeros(w)) })
	return errors.Join(err, file.Close())
}

// setAttributes sets an entry's time and mode, and with keepOwners its owner.
func (u *unpacker) setAttributes(name string, header *tar.Header) error {
	if u.keepOwners {
		if err := u.root.Lchown(name, header.Uid, header.Gid); err != nil {
			return err
		}
	}
	// Chtimes and Chmod would follow a link.
	if header.Typeflag == tar.TypeSymlink {
		return nil
	}
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
	return errors.Join(u.root.Chtimes(name, header.ModTime, header.ModTime), u.root.Chmod(name, mode))
}
