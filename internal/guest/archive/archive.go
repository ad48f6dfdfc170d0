// Package archive converts between tar files and the trees that a guest's agent sends and receives.
// Send goes one way and Receive the other. It runs on the host, but never uses a name from an
// archive as a path there.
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
	"github.com/ramet-vm/ramet/internal/sparse/sparsetar"
)

// ErrMalformed wraps every failure to read a tar file.
var ErrMalformed = errors.New("the archive is malformed or cut short")

// fileTypes maps tar's type flags to the S_IFMT bits of a mode.
var fileTypes = map[byte]uint32{
	tar.TypeReg:     syscall.S_IFREG,
	tar.TypeDir:     syscall.S_IFDIR,
	tar.TypeSymlink: syscall.S_IFLNK,
	tar.TypeChar:    syscall.S_IFCHR,
	tar.TypeBlock:   syscall.S_IFBLK,
	tar.TypeFifo:    syscall.S_IFIFO,
}

const (
	permissionBits = 0o7777

	// An image's layer marks what it removes, and gives extended attributes, with these names.
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
	xattrPrefix    = "SCHILY.xattr."
)

// Options say how Send interprets a tar file.
type Options struct {
	// KeepOwners keeps the owners that the archive names. Otherwise the files belong to the job's
	// user.
	KeepOwners bool
	// KeepAttributes keeps the files' extended attributes.
	KeepAttributes bool
	// Whiteouts says that the archive is a layer of an image, in which some names remove files.
	Whiteouts bool
}

// Send sends a tar file as a tree, without the End, and returns the total size of its files.
func Send(j *guestproto.Job, from io.Reader, opts Options) (size int64, err error) {
	reader := sparsetar.NewReader(from)
	for {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			// The reader of a layer checks its digest only at its very end.
			_, err = io.Copy(io.Discard, from)
			return size, err
		case err != nil:
			return size, fmt.Errorf("%w: %w", ErrMalformed, err)
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		size += header.Size
		if err := sendEntry(j, entryFor(header, opts), reader); err != nil {
			return size, err
		}
	}
}

func sendEntry(j *guestproto.Job, e *guestproto.Entry, reader *sparsetar.Reader) error {
	if err := j.Send(e); err != nil {
		return err
	}
	if !e.HasContent() {
		return nil
	}
	err := j.SendSparse(reader.CopyContent)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrMalformed
	}
	return err
}

func entryFor(header *tar.Header, opts Options) *guestproto.Entry {
	fileType, known := fileTypes[header.Typeflag]
	if !known {
		// Other types, such as a sparse file, read as regular files.
		fileType = syscall.S_IFREG
	}
	e := &guestproto.Entry{
		Path:     header.Name,
		Mode:     fileType | uint32(header.Mode)&permissionBits,
		UID:      guestproto.Unset,
		GID:      guestproto.Unset,
		Modified: header.ModTime.UnixNano(),
		Target:   header.Linkname,
		Device:   unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor)),
	}
	if opts.KeepOwners {
		e.UID, e.GID = uint32(header.Uid), uint32(header.Gid)
	}
	if header.Typeflag == tar.TypeLink {
		e.Special = guestproto.HardLink
	}
	if opts.KeepAttributes {
		addAttributes(e, header)
	}
	if opts.Whiteouts {
		markWhiteout(e, header)
	}
	return e
}

func addAttributes(e *guestproto.Entry, header *tar.Header) {
	for key, value := range header.PAXRecords {
		if name, ok := strings.CutPrefix(key, xattrPrefix); ok {
			e.Xattrs = append(e.Xattrs, name, value)
		}
	}
}

// markWhiteout turns a whiteout's name into its mark, and leaves any other entry as it is.
func markWhiteout(e *guestproto.Entry, header *tar.Header) {
	dir, name := path.Split(path.Clean(header.Name))
	if name == opaqueWhiteout {
		e.Special = guestproto.Opaque
		e.Path = dir
	} else if removed, ok := strings.CutPrefix(name, whiteoutPrefix); ok {
		e.Special = guestproto.Whiteout
		e.Path = dir + removed
	}
}

// Receive writes the tree that a guest sends as a tar file that any program reads, with zeros for holes.
func Receive(j *guestproto.Job, to io.Writer) error { return receive(j, to, false) }

// ReceiveSparse is like Receive, but leaves the holes out, as package sparsetar does.
func ReceiveSparse(j *guestproto.Job, to io.Writer) error {
	err := receive(j, to, true)
	if errors.Is(err, sparsetar.ErrExtents) {
		return fmt.Errorf("%w: %w", guestproto.ErrViolation, err)
	}
	return err
}

func receive(j *guestproto.Job, to io.Writer, keepHoles bool) error {
	writer := sparsetar.NewWriter(to)
	err := j.EachEntry(func(e *guestproto.Entry) error {
		if keepHoles && e.HasContent() && e.Extents != nil {
			return writer.WriteSparse(headerFor(e), e.Extents, j.ReceiveSparse)
		}
		if err := writer.WriteHeader(headerFor(e)); err != nil {
			return err
		}
		if !e.HasContent() {
			return nil
		}
		return j.ReceiveContent(writer)
	})
	if err != nil {
		return err
	}
	return writer.Close()
}

func headerFor(e *guestproto.Entry) *tar.Header {
	header := &tar.Header{
		Name:     e.Path,
		Mode:     int64(e.Mode & permissionBits),
		Uid:      int(e.UID),
		Gid:      int(e.GID),
		ModTime:  time.Unix(0, e.Modified),
		Linkname: e.Target,
		Devmajor: int64(unix.Major(e.Device)),
		Devminor: int64(unix.Minor(e.Device)),
		Format:   tar.FormatPAX,
	}
	for flag, fileType := range fileTypes {
		if e.Mode&syscall.S_IFMT == fileType {
			header.Typeflag = flag
		}
	}
	if e.Special == guestproto.HardLink {
		header.Typeflag = tar.TypeLink
	}
	if e.HasContent() {
		header.Size = e.Size
	}
	return header
}
