package access

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// This file has the operations on files that the HTTP API offers.

// maxListBytes bounds the memory that the listing of one folder takes.
const maxListBytes = 64 << 20

var fileTypes = map[uint32]api.FileType{
	syscall.S_IFREG: api.FileRegular,
	syscall.S_IFDIR: api.FileFolder,
	syscall.S_IFLNK: api.FileSymlink,
}

// FileView describes an entry to users, with its whole Path as its name.
func FileView(e *guestproto.Entry) api.File {
	f := api.File{
		Name:       e.Path,
		Type:       cmp.Or(fileTypes[e.Mode&syscall.S_IFMT], api.FileOther),
		Size:       e.Size,
		Mode:       e.Mode & 0o7777,
		UID:        e.UID,
		GID:        e.GID,
		Target:     e.Target,
		ModifiedAt: time.Unix(0, e.Modified).UTC(),
	}
	// JSON cannot hold text that is not UTF-8.
	if !utf8.ValidString(f.Name) {
		f.NameBytes = []byte(f.Name)
	}
	if !utf8.ValidString(f.Target) {
		f.TargetBytes = []byte(f.Target)
	}
	return f
}

// entryBytes estimates the memory that an entry takes.
func entryBytes(e *guestproto.Entry) int {
	const perEntry, perString = 128, 16
	size := perEntry + len(e.Path) + len(e.Target) + len(e.Absolute) + len(e.Owner) + len(e.Group)
	for _, text := range e.Xattrs {
		size += perString + len(text)
	}
	return size
}

// collectEntries returns the Receive of a job that answers with entries, which it appends to a list.
func collectEntries(entries *[]*guestproto.Entry) func(*guestproto.Job) error {
	return func(j *guestproto.Job) error {
		total := 0
		return j.EachEntry(func(e *guestproto.Entry) error {
			total += entryBytes(e)
			if total > maxListBytes {
				return api.Errorf(api.CodeFileFailed, "the folder has more than %d names", len(*entries)).
					WithHint("List it with a command, such as `ls -U`.")
			}
			*entries = append(*entries, e)
			return nil
		})
	}
}

// readEntries sends a request that changes nothing, and that is answered with entries.
func (fs FileSystem) readEntries(ctx context.Context, req guestproto.Request) (entries []*guestproto.Entry, err error) {
	err = fs.read(ctx, guestlink.Job{Request: req, Receive: collectEntries(&entries)})
	return entries, err
}

// onlyEntry takes the answer to a request about one path.
func onlyEntry(entries []*guestproto.Entry, err error) (*guestproto.Entry, error) {
	if err != nil {
		return nil, err
	}
	if len(entries) != 1 {
		return nil, fmt.Errorf("%w: %d answers about one path", guestproto.ErrViolation, len(entries))
	}
	return entries[0], nil
}

// ListFiles lists a folder.
func (fs FileSystem) ListFiles(ctx context.Context, path string) ([]api.File, error) {
	entries, err := fs.readEntries(ctx, guestproto.Request{Op: guestproto.OpList, Path: path})
	files := make([]api.File, len(entries))
	for i, e := range entries {
		files[i] = FileView(e)
	}
	return files, err
}

// StatFile describes a path itself, and not what it links to.
func (fs FileSystem) StatFile(ctx context.Context, path string) (api.File, error) {
	entry, err := onlyEntry(fs.readEntries(ctx, guestproto.Request{Op: guestproto.OpStat, Path: path}))
	if err != nil {
		return api.File{}, err
	}
	return FileView(entry), nil
}

// ReadFile writes a file's content to w.
func (fs FileSystem) ReadFile(ctx context.Context, path string, w io.Writer) error {
	return fs.download(ctx, w, func(to io.Writer) guestlink.Job { return ReadJob(path, to) })
}

// ReadJob returns the job that writes a guest's file to a writer.
func ReadJob(path string, to io.Writer) guestlink.Job {
	return guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpRead, Path: path},
		Receive: func(j *guestproto.Job) error { return j.ReceiveContent(to) },
	}
}

// ReadTree writes all that is at a path to w, as a tar file.
func (fs FileSystem) ReadTree(ctx context.Context, path string, w io.Writer) error {
	return fs.readTree(ctx, path, w, archive.Receive)
}

// ReadSparseTree is like ReadTree, but the tar file lists holes instead of holding their zeros.
func (fs FileSystem) ReadSparseTree(ctx context.Context, path string, w io.Writer) error {
	return fs.readTree(ctx, path, w, archive.ReceiveSparse)
}

func (fs FileSystem) readTree(ctx context.Context, path string, w io.Writer, asTar func(*guestproto.Job, io.Writer) error) error {
	return fs.download(ctx, w, func(to io.Writer) guestlink.Job {
		return guestlink.Job{
			Request: guestproto.Request{Op: guestproto.OpPack, Path: path},
			Receive: func(j *guestproto.Job) error { return asTar(j, to) },
		}
	})
}

// KeepMode is the mode that leaves a file's own as it is, and gives a new file 0644. Any negative mode does.
const KeepMode = -1

// WriteFile replaces a file, whole or not at all.
func (fs FileSystem) WriteFile(ctx context.Context, path string, mode int, content io.Reader) (api.Commit, error) {
	return fs.change(ctx, "write", WriteJob(path, mode, content))
}

// WriteJob returns the job that replaces a guest's file. xattrs has the names and values of extended
// attributes in turn.
func WriteJob(path string, mode int, content io.Reader, xattrs ...string) guestlink.Job {
	entry := &guestproto.Entry{Mode: uint32(mode), UID: guestproto.Unset, Xattrs: xattrs}
	if mode < 0 {
		entry.Mode = 0o644
		entry.Special = guestproto.KeepMode
	}
	return guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpWrite, Path: path},
		Send: func(j *guestproto.Job) error {
			if err := j.Send(entry); err != nil {
				return err
			}
			_, err := j.SendContent(content)
			return err
		},
	}
}

// WriteTree unpacks a tar file in a folder, as one commit.
func (fs FileSystem) WriteTree(ctx context.Context, path string, keepOwners bool, tarFile io.Reader) (api.Commit, error) {
	return fs.change(ctx, "copy into", guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpUnpack, Path: path},
		Send: func(j *guestproto.Job) error {
			_, err := archive.Send(j, tarFile, archive.Options{KeepOwners: keepOwners})
			return err
		},
	})
}

// MakeFolder makes a folder, and any that are missing above it.
func (fs FileSystem) MakeFolder(ctx context.Context, path string) (api.Commit, error) {
	return fs.change(ctx, "mkdir", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMkdir, Path: path}})
}

// MoveFile gives a file or a folder another path.
func (fs FileSystem) MoveFile(ctx context.Context, path, to string) (api.Commit, error) {
	return fs.change(ctx, "move", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMove, Path: path, To: to}})
}

// RemoveFile removes a file or an empty folder. With recursive, it removes any folder.
func (fs FileSystem) RemoveFile(ctx context.Context, path string, recursive bool) (api.Commit, error) {
	return fs.change(
		ctx,
		"remove",
		guestlink.Job{Request: guestproto.Request{Op: guestproto.OpRemove, Path: path, Recursive: recursive}},
	)
}
