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
)

// Download is Upload the other way. Whatever the guest sends, nothing is written
// outside the copy. Devices, pipes and setuid bits are left out, and keepOwners
// takes root.
func (c *Client) Download(ctx context.Context, branch Ref, from, to string, keepOwners bool) error {
	tree, err := c.ReadTree(ctx, branch, from)
	if err != nil {
		return err
	}
	defer tree.Close()
	if info, err := os.Stat(to); err == nil && info.IsDir() || strings.HasSuffix(to, "/") {
		to += "/" + baseName(from) // not cleaned, so that a link which the caller names is followed
	}
	return localError(unpack(tar.NewReader(tree), to, keepOwners))
}

var errStray = api.Errorf(api.CodeFileFailed, "the guest sent a name that is outside the tree").WithHint("Do not trust that machine.")

// unpack makes a tar file's first entry target. If that is a folder, the others
// must lie in it.
func unpack(r *tar.Reader, target string, keepOwners bool) error {
	top, err := r.Next()
	if err != nil {
		return err
	}
	u := unpacker{content: r, keepOwners: keepOwners}
	dir := filepath.Dir(target)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if top.Typeflag == tar.TypeDir {
		if dir = target; os.Mkdir(dir, 0o700) == nil {
			u.folders = append(u.folders, folder{".", top})
		} else if info, err := os.Lstat(dir); err == nil && !info.IsDir() { // such as a link from an earlier copy
			return &fs.PathError{Op: "copy a folder to", Path: dir, Err: fs.ErrExist}
		}
	}
	if u.root, err = os.OpenRoot(dir); err != nil {
		return err
	}
	defer u.root.Close()
	if top.Typeflag == tar.TypeLink {
		return errStray
	}
	if top.Typeflag != tar.TypeDir {
		return u.add(filepath.Base(target), top)
	}
	inside := func(name string) (string, bool) {
		name, ok := strings.CutPrefix(name, top.Name+"/")
		return name, ok && filepath.IsLocal(name)
	}
	for h, err := r.Next(); err != io.EOF; h, err = r.Next() {
		if err != nil {
			return err
		}
		name, ok := inside(h.Name)
		if ok && h.Typeflag == tar.TypeLink {
			h.Linkname, ok = inside(h.Linkname)
		}
		if !ok {
			return errStray
		}
		if err := u.add(name, h); err != nil {
			return err
		}
	}
	for _, f := range slices.Backward(u.folders) {
		err = errors.Join(err, u.settle(f.name, f.Header))
	}
	return err
}

type unpacker struct {
	root       *os.Root
	content    io.Reader
	keepOwners bool
	folders    []folder // the new ones, which may turn read-only, and so are settled last
}

type folder struct {
	name string
	*tar.Header
}

// add makes an entry beside its name, and then moves it there.
func (u *unpacker) add(name string, h *tar.Header) (err error) {
	beside := path.Join(path.Dir(name), ".ramet-"+rand.Text())
	switch h.Typeflag {
	case tar.TypeDir:
		if u.root.Mkdir(name, 0o700) == nil {
			u.folders = append(u.folders, folder{name, h})
		}
		return u.root.MkdirAll(name, 0o700) // for its error
	case tar.TypeSymlink:
		err = u.root.Symlink(h.Linkname, beside)
	case tar.TypeLink:
		err = u.root.Link(h.Linkname, beside)
	case tar.TypeReg:
		var f *os.File
		if f, err = u.root.OpenFile(beside, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, err = io.Copy(f, u.content)
			err = errors.Join(err, f.Close())
		}
	default:
		return nil
	}
	defer func() { _ = u.root.Remove(beside) }() // if it is still there
	if err == nil && h.Typeflag != tar.TypeLink {
		err = u.settle(beside, h)
	}
	if err != nil {
		return err
	}
	return u.root.Rename(beside, name)
}

func (u *unpacker) settle(name string, h *tar.Header) (err error) {
	if u.keepOwners {
		err = u.root.Lchown(name, h.Uid, h.Gid)
	}
	if err != nil || h.Typeflag == tar.TypeSymlink {
		return err
	}
	return errors.Join(u.root.Chtimes(name, h.ModTime, h.ModTime), u.root.Chmod(name, h.FileInfo().Mode()&(fs.ModePerm|fs.ModeSticky)))
}
