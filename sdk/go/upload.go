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
	"github.com/ramet-vm/ramet/internal/sparse"
	"github.com/ramet-vm/ramet/internal/sparse/sparsetar"
)

// Upload copies a local file or tree into a guest as one commit, as `cp -R` would. If the guest's
// path to is a folder, the copy goes into it, and otherwise the copy gets that path. A path from
// that ends in "/." stands for a folder's content. Without keepOwners, the copy belongs to the
// image's user. Holes stay holes, and blocks of zeros become holes too.
func (c *Client) Upload(ctx context.Context, branch Ref, from, to string, keepOwners bool) (api.Commit, error) {
	if _, err := os.Lstat(from); err != nil {
		return api.Commit{}, localError(err)
	}
	folder, name := to, baseName(from)
	if !strings.HasSuffix(to, "/") {
		// The final "/." makes the call fail for anything but a folder or a link to a folder.
		_, err := c.StatFile(ctx, branch, to+"/.")
		if code := api.CodeOf(err); code == api.CodeNotFound || code == api.CodeFileFailed {
			folder, name = path.Dir(to), path.Base(to)
		} else if err != nil {
			return api.Commit{}, err
		}
	}
	r := writeTreeRequest(ctx, branch, folder, keepOwners)
	r.body = bodySource(func() (io.ReadCloser, error) {
		reader, writer := io.Pipe()
		// The goroutine ends at the latest when net/http closes the reader.
		go func() { writer.CloseWithError(localError(pack(writer, from, name))) }()
		return reader, nil
	})
	return call[api.Commit](ctx, c, r)
}

// baseName returns the name that a path's copy gets inside a folder. It is "." for a path that
// has no name of its own, whose content then goes straight into that folder.
func baseName(source string) string {
	name := path.Base(source)
	if name == "/" || name == ".." || source == "~" || source == "~/" {
		return "."
	}
	return name
}

// localError gives a code and a hint to an error of the local file system.
func localError(err error) error {
	switch {
	case err == nil || api.CodeOf(err) != "":
		return err
	case errors.Is(err, fs.ErrNotExist):
		return api.Errorf(api.CodeNotFound, "%v", err).WithHint("Check the local path.")
	}
	return api.Errorf(api.CodeFileFailed, "%v", err).WithHint("Check the local path, and its permissions.")
}

// pack writes the tree at root as a tar file, whose top entry has the given name. Sockets are
// left out.
func pack(to io.Writer, root, name string) error {
	p := packer{archive: sparsetar.NewWriter(to), firstNames: map[inode]string{}}
	err := filepath.Walk(root, func(file string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Type() == fs.ModeSocket {
			return err
		}
		inside, err := filepath.Rel(root, file)
		if err != nil {
			return err
		}
		return p.add(file, info, path.Join(name, inside))
	})
	if err != nil {
		return err
	}
	return p.archive.Close()
}

// packer writes local files to one tar file.
type packer struct {
	archive *sparsetar.Writer
	// firstNames has the entry that holds the content of each file with several hard links.
	firstNames map[inode]string
}

type inode struct{ device, number uint64 }

// add writes a local file as the entry with the given name.
func (p packer) add(file string, info fs.FileInfo, name string) error {
	// Readlink fails for anything but a symbolic link, and the target is then not used.
	target, _ := os.Readlink(file)
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name = name
	header.Format = tar.FormatPAX
	// Reading a file changes these times, and a repeat of the upload must have the same bytes.
	header.AccessTime, header.ChangeTime = time.Time{}, time.Time{}
	p.linkIfSeen(header, info.Sys().(*syscall.Stat_t))

	if header.Typeflag != tar.TypeReg {
		return p.archive.WriteHeader(header)
	}
	return p.addRegular(file, header)
}

// addRegular writes a regular file with its content. It neither reads nor writes holes.
func (p packer) addRegular(file string, header *tar.Header) error {
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	if extents := sparse.Extents(content); extents != nil {
		header.Size = sparse.Size(extents)
		return p.archive.WriteSparse(header, extents, func(w sparse.Writer) error { return sparse.CopyExtents(w, content, extents) })
	}
	if err := p.archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(p.archive, content, header.Size)
	return err
}

// linkIfSeen turns a file's header into that of a hard link, if the archive has the file already.
func (p packer) linkIfSeen(header *tar.Header, stat *syscall.Stat_t) {
	if header.Typeflag != tar.TypeReg || stat.Nlink <= 1 {
		return
	}
	id := inode{device: uint64(stat.Dev), number: stat.Ino}
	first, seen := p.firstNames[id]
	if !seen {
		p.firstNames[id] = header.Name
		return
	}
	header.Typeflag = tar.TypeLink
	header.Linkname = first
	header.Size = 0
}
