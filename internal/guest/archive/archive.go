// Package archive turns tar files into the trees that a guest's agent takes, and
// back. No name in one is ever used on the host.
package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// ErrMalformed wraps every failure to read a tar file.
var ErrMalformed = errors.New("the archive is malformed or cut short")

var kinds = map[byte]uint32{
	tar.TypeReg: syscall.S_IFREG, tar.TypeDir: syscall.S_IFDIR, tar.TypeSymlink: syscall.S_IFLNK,
	tar.TypeChar: syscall.S_IFCHR, tar.TypeBlock: syscall.S_IFBLK, tar.TypeFifo: syscall.S_IFIFO,
}

// Options say how a tar file is meant.
type Options struct {
	KeepOwners bool
	Layer      bool // it has whiteouts
}

// Send sends a tar file as a tree, and returns the size of its files.
func Send(j *guestproto.Job, from io.Reader, opts Options) (size int64, err error) {
	for r := tar.NewReader(from); ; {
		h, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, from) // a layer's digest is checked at its end
			return size, err
		case err != nil:
			return size, fmt.Errorf("%w: %w", ErrMalformed, err)
		case h.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		e := entry(h, opts)
		if err = j.Send(e); err == nil && e.HasContent() {
			if _, err = j.SendContent(r); errors.Is(err, io.ErrUnexpectedEOF) {
				err = ErrMalformed
			}
		}
		if size += h.Size; err != nil {
			return size, err
		}
	}
}

func entry(h *tar.Header, opts Options) *guestproto.Entry {
	kind, known := kinds[h.Typeflag]
	if !known {
		kind = syscall.S_IFREG // such as a sparse file
	}
	e := &guestproto.Entry{
		Path: h.Name, Mode: kind | uint32(h.Mode)&0o7777, UID: guestproto.Unset, GID: guestproto.Unset,
		Modified: h.ModTime.UnixNano(), Target: h.Linkname, Device: unix.Mkdev(uint32(h.Devmajor), uint32(h.Devminor)),
	}
	if opts.KeepOwners {
		e.UID, e.GID = uint32(h.Uid), uint32(h.Gid)
	}
	if h.Typeflag == tar.TypeLink {
		e.Special = guestproto.HardLink
	}
	if !opts.Layer {
		return e
	}
	for key, value := range h.PAXRecords {
		if name, ok := strings.CutPrefix(key, "SCHILY.xattr."); ok {
			e.Xattrs = append(e.Xattrs, name, value)
		}
	}
	dir, name := path.Split(path.Clean(h.Name))
	if name == ".wh..wh..opq" {
		e.Special, e.Path = guestproto.Opaque, dir
	} else if hidden, ok := strings.CutPrefix(name, ".wh."); ok {
		e.Special, e.Path = guestproto.Whiteout, dir+hidden
	}
	return e
}

// Receive writes the tree that a guest sends as a tar file.
func Receive(j *guestproto.Job, to io.Writer) error {
	w := tar.NewWriter(to)
	err := j.EachEntry(func(e *guestproto.Entry) error {
		h := &tar.Header{
			Name: e.Path, Mode: int64(e.Mode & 0o7777), Uid: int(e.UID), Gid: int(e.GID), ModTime: time.Unix(0, e.Modified),
			Linkname: e.Target, Devmajor: int64(unix.Major(e.Device)), Devminor: int64(unix.Minor(e.Device)), Format: tar.FormatPAX,
		}
		for flag, kind := range kinds {
			if e.Mode&syscall.S_IFMT == kind {
				h.Typeflag = flag
			}
		}
		if e.Special == guestproto.HardLink {
			h.Typeflag = tar.TypeLink
		}
		if !e.HasContent() {
			return w.WriteHeader(h)
		}
		h.Size = e.Size
		if err := w.WriteHeader(h); err != nil {
			return err
		}
		return j.ReceiveContent(w)
	})
	if err != nil {
		return err
	}
	return w.Close()
}
