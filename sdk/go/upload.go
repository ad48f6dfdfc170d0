package ramet

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Upload copies a local file or tree into a guest as one commit, as `cp -R` would:
// into to if that is a folder, and otherwise under that name. A from that ends in
// "/." stands for a folder's content. keepOwners is as for WriteTree.
func (c *Client) Upload(ctx context.Context, branch Ref, from, to string, keepOwners bool) (api.Commit, error) {
	if _, err := os.Lstat(from); err != nil {
		return api.Commit{}, localError(err)
	}
	folder, name := to, baseName(from)
	if !strings.HasSuffix(to, "/") {
		_, err := c.StatFile(ctx, branch, to+"/.")
		if code := api.CodeOf(err); code == api.CodeNotFound || code == api.CodeFileFailed {
			folder, name = path.Dir(to), path.Base(to)
		} else if err != nil {
			return api.Commit{}, err
		}
	}
	req := treeRequest(ctx, branch, folder, keepOwners)
	req.body = source(func() (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(localError(pack(w, from, name))) }() // it ends with r
		return r, nil
	})
	return call[api.Commit](ctx, c, req)
}

func baseName(p string) string {
	if name := path.Base(p); name != "/" && name != ".." && p != "~" && p != "~/" {
		return name
	}
	return "."
}

func localError(err error) error {
	switch {
	case err == nil || api.CodeOf(err) != "":
		return err
	case errors.Is(err, fs.ErrNotExist):
		return api.Errorf(api.CodeNotFound, "%v", err).WithHint("Check the local path.")
	}
	return api.Errorf(api.CodeFileFailed, "%v", err).WithHint("Check the local path, and its permissions.")
}

// pack writes the tree at root as a tar file, in which root has a name.
func pack(to io.Writer, root, name string) error {
	w, linked := tar.NewWriter(to), map[[2]uint64]string{}
	err := filepath.Walk(root, func(file string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Type() == fs.ModeSocket {
			return err
		}
		target, _ := os.Readlink(file) // if it is a link
		h, err := tar.FileInfoHeader(info, target)
		inside, relErr := filepath.Rel(root, file)
		if err = errors.Join(err, relErr); err != nil {
			return err
		}
		h.AccessTime, h.ChangeTime = time.Time{}, time.Time{} // so that a repeat has the same bytes
		h.Name, h.Format = path.Join(name, inside), tar.FormatPAX
		if stat := info.Sys().(*syscall.Stat_t); h.Typeflag == tar.TypeReg && stat.Nlink > 1 {
			if inode := [2]uint64{uint64(stat.Dev), stat.Ino}; linked[inode] == "" {
				linked[inode] = h.Name
			} else {
				h.Typeflag, h.Linkname, h.Size = tar.TypeLink, linked[inode], 0
			}
		}
		if err := w.WriteHeader(h); err != nil || h.Typeflag != tar.TypeReg {
			return err
		}
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.CopyN(w, f, h.Size)
		return err
	})
	if err != nil {
		return err
	}
	return w.Close()
}
