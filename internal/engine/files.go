package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/archive"
	"github.com/ramet-vm/ramet/internal/guestlink"
	"github.com/ramet-vm/ramet/internal/guestproto"
)

// docs/limits.md states these.
const (
	maxPathBytes = 4095
	maxListBytes = 64 << 20
)

func checkPaths(req guestproto.Request) error {
	for _, path := range []string{req.Path, req.To} {
		if len(path) > maxPathBytes || strings.Contains(path, "\x00") {
			return invalid("%.200q cannot be a path", path).WithHint("Use up to %d bytes, none of them NUL.", maxPathBytes)
		}
	}
	return nil
}

// doJob wakes a branch for a job on its files. With a verb, the job ends in a commit.
func (o *Org) doJob(ctx context.Context, ref, verb string, job guestlink.Job) (api.Commit, error) {
	if err := checkPaths(job.Request); err != nil {
		return api.Commit{}, err
	}
	if err := o.checkStorage(); err != nil && verb != "" {
		return api.Commit{}, err
	}
	v, err := o.visit(ctx, ref)
	if err != nil {
		return api.Commit{}, err
	}
	defer v.leave()
	job.User, job.WorkDir = v.image.User, v.image.WorkDir
	if err := v.machine.Link.Do(ctx, job); errors.Is(err, archive.ErrMalformed) {
		return api.Commit{}, invalid("%v", err).WithHint("Send an uncompressed tar file.")
	} else if err != nil || verb == "" {
		return api.Commit{}, err
	}
	return v.commit(ctx, strings.ToValidUTF8(strings.TrimSpace(fmt.Sprint(verb, " ", job.Path, " ", job.To)), "\uFFFD"))
}

func fileView(e *guestproto.Entry) api.File {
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

func (o *Org) entries(ctx context.Context, ref string, op guestproto.Op, path string) ([]api.File, error) {
	files, bytes := []api.File{}, 0
	_, err := o.doJob(ctx, ref, "", guestlink.Job{Request: guestproto.Request{Op: op, Path: path}, Receive: func(j *guestproto.Job) error {
		return j.EachEntry(func(e *guestproto.Entry) error {
			if bytes += 128 + len(e.Path) + len(e.Target); bytes > maxListBytes {
				return api.Errorf(api.CodeFileFailed, "the folder has more than %d names", len(files)).WithHint("List it with a command, such as `ls -U`.")
			}
			files = append(files, fileView(e))
			return nil
		})
	}})
	return files, err
}

// ListFiles lists a folder.
func (o *Org) ListFiles(ctx context.Context, ref, path string) ([]api.File, error) {
	return o.entries(ctx, ref, guestproto.OpList, path)
}

// StatFile describes a name, and not what it links to.
func (o *Org) StatFile(ctx context.Context, ref, path string) (api.File, error) {
	files, err := o.entries(ctx, ref, guestproto.OpStat, path)
	if err == nil && len(files) != 1 {
		err = fmt.Errorf("%w: %d answers to a stat", guestproto.ErrViolation, len(files))
	}
	if err != nil {
		return api.File{}, err
	}
	return files[0], nil
}

// ReadFile writes a file's content to w.
func (o *Org) ReadFile(ctx context.Context, ref, path string, w io.Writer) error {
	_, err := o.doJob(ctx, ref, "", guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpRead, Path: path}, Receive: func(j *guestproto.Job) error { return j.ReceiveContent(w) },
	})
	return err
}

// ReadTree writes all at a path to w, as a tar file.
func (o *Org) ReadTree(ctx context.Context, ref, path string, w io.Writer) error {
	_, err := o.doJob(ctx, ref, "", guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpPack, Path: path}, Receive: func(j *guestproto.Job) error { return archive.Receive(j, w) },
	})
	return err
}

// WriteFile replaces a file, whole or not at all. A negative mode keeps the file's own.
func (o *Org) WriteFile(ctx context.Context, ref, path string, mode int, content io.Reader) (api.Commit, error) {
	e := &guestproto.Entry{Mode: uint32(mode), UID: guestproto.Unset}
	if mode < 0 {
		e.Mode, e.Special = 0o644, guestproto.KeepMode
	}
	return o.doJob(ctx, ref, "write", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpWrite, Path: path}, Send: func(j *guestproto.Job) error {
		err := j.Send(e)
		if err == nil {
			_, err = j.SendContent(content)
		}
		return err
	}})
}

// WriteTree unpacks a tar file in a folder, as one commit.
func (o *Org) WriteTree(ctx context.Context, ref, path string, keepOwners bool, tar io.Reader) (api.Commit, error) {
	return o.doJob(ctx, ref, "copy into", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpUnpack, Path: path}, Send: func(j *guestproto.Job) error {
		_, err := archive.Send(j, tar, archive.Options{KeepOwners: keepOwners})
		return err
	}})
}

// MakeFolder makes a folder, and those above it.
func (o *Org) MakeFolder(ctx context.Context, ref, path string) (api.Commit, error) {
	return o.doJob(ctx, ref, "mkdir", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMkdir, Path: path}})
}

// MoveFile gives a file or a folder another path.
func (o *Org) MoveFile(ctx context.Context, ref, path, to string) (api.Commit, error) {
	return o.doJob(ctx, ref, "move", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMove, Path: path, To: to}})
}

// RemoveFile removes a file or an empty folder, or with recursive any.
func (o *Org) RemoveFile(ctx context.Context, ref, path string, recursive bool) (api.Commit, error) {
	return o.doJob(ctx, ref, "remove", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpRemove, Path: path, Recursive: recursive}})
}
