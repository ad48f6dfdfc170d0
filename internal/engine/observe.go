package engine

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// ErrGuestFull is in the chain of a change for which the guest's disk had no room.
var ErrGuestFull = guestlink.ErrFull

// As returns the files as they are to a user, who owns what is made. Empty is the image's.
func (f Files) As(user string) Files {
	f.user = user
	return f
}

// long does a job that answers with whole entries. An agent of version 1 answers a
// change with none, and leaves their new fields empty.
func (f Files) long(ctx context.Context, verb string, job guestlink.Job) (entries []*guestproto.Entry, err error) {
	job.Long = true
	job.Receive = receiveEntries(func(e *guestproto.Entry) { entries = append(entries, e) })
	_, err = f.doJob(ctx, verb, job)
	return entries, err
}

func (f Files) longOne(ctx context.Context, verb, path string, job guestlink.Job) (*guestproto.Entry, error) {
	entries, err := f.long(ctx, verb, job)
	switch {
	case err != nil:
		return nil, err
	case len(entries) > 0:
		return entries[0], nil
	case verb == "":
		return nil, fmt.Errorf("%w: no answer to a stat", guestproto.ErrViolation)
	}
	return f.Describe(ctx, path)
}

// Describe is StatFile, with all that an entry can say.
func (f Files) Describe(ctx context.Context, path string) (*guestproto.Entry, error) {
	return f.longOne(ctx, "", path, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpStat, Path: path}})
}

// Walk describes what is in a folder, and in those up to depth-1 levels below it.
func (f Files) Walk(ctx context.Context, path string, depth int64) ([]*guestproto.Entry, error) {
	return f.long(ctx, "", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpList, Path: path, Deeper: max(depth-1, 0)}})
}

// Put is WriteFile with extended attributes, as names and values in turn.
func (f Files) Put(ctx context.Context, path string, xattrs []string, content io.Reader) (*guestproto.Entry, error) {
	return f.longOne(ctx, "write", path, writeJob(path, -1, content, xattrs...))
}

// AddFolder is MakeFolder, and describes it.
func (f Files) AddFolder(ctx context.Context, path string) (*guestproto.Entry, error) {
	return f.longOne(ctx, "mkdir", path, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMkdir, Path: path}})
}

// Rename gives a file exactly the path to, and makes the folders above that.
func (f Files) Rename(ctx context.Context, path, to string) (*guestproto.Entry, error) {
	return f.longOne(ctx, "move", to, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMove, Path: path, To: to, Recursive: true}})
}

// Watch calls each with the changes in a folder, of which the first is guestproto.Watching.
// It ends only with an error, as when the machine sleeps.
func (f Files) Watch(ctx context.Context, path string, recursive, entries bool, each func(*guestproto.Event, *guestproto.Entry) error) error {
	_, err := f.doJob(ctx, "", guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpWatch, Path: path, Recursive: recursive, Long: entries},
		Receive: func(j *guestproto.Job) error {
			for {
				var entry *guestproto.Entry
				event, err := guestproto.Next[*guestproto.Event](j)
				if err == nil && event.Entry {
					entry, err = guestproto.Next[*guestproto.Entry](j)
				}
				if err == nil {
					err = each(event, entry)
				}
				if errors.Is(err, io.EOF) {
					return fmt.Errorf("%w: a watch ended", guestproto.ErrViolation)
				} else if err != nil {
					return err
				}
			}
		},
	})
	return err
}

// Load wakes a branch, and asks its guest what it uses.
func (o *Org) Load(ctx context.Context, ref string) (load *guestproto.Load, err error) {
	_, err = o.Files(ref, nil).As("0").doJob(ctx, "", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpLoad}, Receive: func(j *guestproto.Job) (err error) {
		load, err = guestproto.Next[*guestproto.Load](j)
		return err
	}})
	return load, err
}

// Process is a command as its guest knows it.
type Process struct {
	Exec     string
	PID      int64
	Terminal bool
	api.Invocation
	Env, Metadata map[string]string
}

// pidOf gives a command whose agent names no pid one beyond any of Linux's.
func pidOf(c *guestlink.Command) int64 {
	const pidLimit = 1 << 22
	if c.PID > 0 && c.PID < pidLimit {
		return c.PID
	}
	return pidLimit + int64(c.Handle%(1<<30))
}

// StartProcess is StartExec with USER set, and also returns the command's pid.
func (o *Org) StartProcess(ctx context.Context, ref string, req api.ExecRequest) (exec string, pid int64, err error) {
	e, err := o.startExec(ctx, ref, starter{req: req, login: true})
	return e.ID, e.PID, err
}

// Processes wakes a branch, and lists its running commands.
func (o *Org) Processes(ctx context.Context, ref string) (list []Process, err error) {
	v, err := o.visit(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer v.leave()
	for _, c := range v.machine.Link().Running() {
		list = append(list, Process{c.ID, pidOf(&c), c.Terminal, c.Invocation, c.Env, c.Metadata})
	}
	return list, nil
}
