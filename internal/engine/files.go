package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// docs/limits.md states these.
const (
	maxPathBytes = 4095
	maxListBytes = 64 << 20
)

// CheckPath refuses what no guest could take for a path.
func CheckPath(path string) error {
	if len(path) > maxPathBytes || strings.Contains(path, "\x00") {
		return invalid("%.200q cannot be a path", path).WithHint("Use up to %d bytes, none of them NUL.", maxPathBytes)
	}
	return nil
}

func checkPaths(req guestproto.Request) error { return cmp.Or(CheckPath(req.Path), CheckPath(req.To)) }

// Files are those of a branch's machine, or of a commit.
type Files struct {
	org      *Org
	ref      string
	warn     func(string) // set for a commit's
	metadata map[string]string
	user     string
	client   *download // where a read goes, or nil
}

// download is a client's writer, which a read from a copy wraps once it has its slot.
type download struct{ io.Writer }

// Files returns a branch's, whose use wakes it. Each change is a commit with metadata.
func (o *Org) Files(branch string, metadata map[string]string) Files {
	return Files{org: o, ref: branch, metadata: metadata}
}

// FilesAt returns a commit's, for reading. warn is called, before any is read, if
// they come from its disk alone.
func (o *Org) FilesAt(ref string, warn func(string)) Files {
	return Files{org: o, ref: ref, warn: warn}
}

// doJob does one on the files. With a verb, it ends in a commit.
func (f Files) doJob(ctx context.Context, verb string, job guestlink.Job) (api.Commit, error) {
	o := f.org
	if err := cmp.Or(checkPaths(job.Request), checkMetadata(f.metadata)); err != nil {
		return api.Commit{}, err
	}
	if f.warn != nil {
		return api.Commit{}, f.doInCopy(ctx, job)
	}
	if err := o.checkStorage(); err != nil && verb != "" {
		return api.Commit{}, err
	}
	v, err := o.visit(ctx, f.ref)
	if err != nil {
		return api.Commit{}, err
	}
	defer v.leave()
	if (job.Op >= guestproto.OpWatch || job.Deeper > 0) && v.protocol < guestproto.HistoryVersion {
		return api.Commit{}, errOldAgent("watch, measure or list deeply")
	}
	if verb != "" {
		if err := v.beginStep(ctx); err != nil {
			return api.Commit{}, err
		}
	}
	if job.Op != guestproto.OpWatch {
		var stop func()
		ctx, stop = v.stayAwake(ctx)
		defer stop()
	}
	job.User, job.WorkDir = cmp.Or(f.user, v.image.User), v.image.WorkDir
	if err := v.machine.Link().Do(ctx, job); errors.Is(err, archive.ErrMalformed) {
		return api.Commit{}, invalid("%v", err).WithHint("Send an uncompressed tar file.")
	} else if err != nil || verb == "" {
		return api.Commit{}, err
	}
	return v.commitFiles(ctx, strings.ToValidUTF8(strings.TrimSpace(fmt.Sprint(verb, " ", job.Path, " ", job.To)), "\uFFFD"), f.metadata)
}

func (f Files) doInCopy(ctx context.Context, job guestlink.Job) error {
	t, err := f.org.resolveNow(ctx, f.ref)
	if err != nil {
		return err
	}
	return f.org.withCopy(ctx, t.commit.ID, nil, func(c copied) error {
		job.User, job.WorkDir = c.image.User, c.image.WorkDir
		if f.client != nil {
			f.client.Writer = c.slot.writer(f.client.Writer)
		}
		if c.warning == "" {
			return c.Link().Do(ctx, job)
		}
		f.warn(c.warning)
		if err := c.Link().Do(ctx, job); err != nil {
			return fmt.Errorf("%w (%s)", err, c.warning)
		}
		return nil
	})
}

// FileView describes an entry, under its whole Path.
func FileView(e *guestproto.Entry) api.File {
	f := api.File{Name: e.Path, Type: api.FileOther, Size: e.Size, Mode: e.Mode & 0o7777, UID: e.UID, GID: e.GID, Target: e.Target, ModifiedAt: time.Unix(0, e.Modified).UTC()}
	if kind, ok := map[uint32]api.FileType{syscall.S_IFREG: api.FileRegular, syscall.S_IFDIR: api.FileFolder, syscall.S_IFLNK: api.FileSymlink}[e.Mode&syscall.S_IFMT]; ok {
		f.Type = kind
	}
	if !utf8.ValidString(f.Name) {
		f.NameBytes = []byte(f.Name)
	}
	if !utf8.ValidString(f.Target) {
		f.TargetBytes = []byte(f.Target)
	}
	return f
}

// receiveEntries returns the Receive of a job that answers with a list of them.
func receiveEntries(use func(*guestproto.Entry)) func(*guestproto.Job) error {
	return func(j *guestproto.Job) error {
		count, bytes := 0, 0
		return j.EachEntry(func(e *guestproto.Entry) error {
			if bytes += 128 + len(e.Path) + len(e.Target) + len(e.Absolute) + len(e.Owner) + len(e.Group) + len(strings.Join(e.Xattrs, "")) + 16*len(e.Xattrs); bytes > maxListBytes {
				return api.Errorf(api.CodeFileFailed, "the folder has more than %d names", count).WithHint("List it with a command, such as `ls -U`.")
			}
			count++
			use(e)
			return nil
		})
	}
}

func (f Files) entries(ctx context.Context, op guestproto.Op, path string) ([]api.File, error) {
	files := []api.File{}
	_, err := f.doJob(ctx, "", guestlink.Job{
		Request: guestproto.Request{Op: op, Path: path}, Receive: receiveEntries(func(e *guestproto.Entry) { files = append(files, FileView(e)) }),
	})
	return files, err
}

// ListFiles lists a folder.
func (f Files) ListFiles(ctx context.Context, path string) ([]api.File, error) {
	return f.entries(ctx, guestproto.OpList, path)
}

// StatFile describes a name, and not what it links to.
func (f Files) StatFile(ctx context.Context, path string) (api.File, error) {
	files, err := f.entries(ctx, guestproto.OpStat, path)
	if err == nil && len(files) != 1 {
		err = fmt.Errorf("%w: %d answers to a stat", guestproto.ErrViolation, len(files))
	}
	if err != nil {
		return api.File{}, err
	}
	return files[0], nil
}

// ReadFile writes a file's content to w.
func (f Files) ReadFile(ctx context.Context, path string, w io.Writer) error {
	f.client = &download{w}
	_, err := f.doJob(ctx, "", readJob(path, f.client))
	return err
}

func readJob(path string, to io.Writer) guestlink.Job {
	return guestlink.Job{Request: guestproto.Request{Op: guestproto.OpRead, Path: path}, Receive: func(j *guestproto.Job) error { return j.ReceiveContent(to) }}
}

// ReadTree writes all at a path to w, as a tar file.
func (f Files) ReadTree(ctx context.Context, path string, w io.Writer) error {
	f.client = &download{w}
	_, err := f.doJob(ctx, "", guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpPack, Path: path}, Receive: func(j *guestproto.Job) error { return archive.Receive(j, f.client) },
	})
	return err
}

// WriteFile replaces a file, whole or not at all. A negative mode keeps the file's own.
func (f Files) WriteFile(ctx context.Context, path string, mode int, content io.Reader) (api.Commit, error) {
	return f.doJob(ctx, "write", writeJob(path, mode, content))
}

func writeJob(path string, mode int, content io.Reader, xattrs ...string) guestlink.Job {
	e := &guestproto.Entry{Mode: uint32(mode), UID: guestproto.Unset, Xattrs: xattrs}
	if mode < 0 {
		e.Mode, e.Special = 0o644, guestproto.KeepMode
	}
	return guestlink.Job{Request: guestproto.Request{Op: guestproto.OpWrite, Path: path}, Send: func(j *guestproto.Job) error {
		err := j.Send(e)
		if err == nil {
			_, err = j.SendContent(content)
		}
		return err
	}}
}

// WriteTree unpacks a tar file in a folder, as one commit.
func (f Files) WriteTree(ctx context.Context, path string, keepOwners bool, tar io.Reader) (api.Commit, error) {
	return f.doJob(ctx, "copy into", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpUnpack, Path: path}, Send: func(j *guestproto.Job) error {
		_, err := archive.Send(j, tar, archive.Options{KeepOwners: keepOwners})
		return err
	}})
}

// MakeFolder makes a folder, and those above it.
func (f Files) MakeFolder(ctx context.Context, path string) (api.Commit, error) {
	return f.doJob(ctx, "mkdir", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMkdir, Path: path}})
}

// MoveFile gives a file or a folder another path.
func (f Files) MoveFile(ctx context.Context, path, to string) (api.Commit, error) {
	return f.doJob(ctx, "move", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMove, Path: path, To: to}})
}

// RemoveFile removes a file or an empty folder, or with recursive any.
func (f Files) RemoveFile(ctx context.Context, path string, recursive bool) (api.Commit, error) {
	return f.doJob(ctx, "remove", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpRemove, Path: path, Recursive: recursive}})
}
