// Package access gives users ways into a machine other than commands: its files, its ports and its
// desktop. Each use of a live branch is a runner.Visit, and each change ends in a commit.
package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// ErrGuestFull is in the chain of a change for which the guest's disk had no room.
var ErrGuestFull = guestlink.ErrFull

// Files opens the file systems of an org's branches and commits. It is safe for concurrent use.
type Files struct {
	runner *runner.Runner
	copies *boot.Copies
	budget *admission.Budget
}

// NewFiles returns the Files of a Runner's org.
func NewFiles(r *runner.Runner, copies *boot.Copies, budget *admission.Budget) *Files {
	return &Files{runner: r, copies: copies, budget: budget}
}

// FileSystem is the files of one branch's machine, or of one commit.
type FileSystem struct {
	files *Files
	ref   string

	// These are for a branch.
	metadata map[string]string
	user     string

	// warn is set only for a commit.
	warn func(string)
}

// OfBranch returns a branch's files, whose use wakes the branch. Each change is a commit with the
// given metadata.
func (f *Files) OfBranch(ref string, metadata map[string]string) FileSystem {
	return FileSystem{files: f, ref: ref, metadata: metadata}
}

// OfCommit returns a commit's files, which can only be read. If they come from the commit's disk
// alone, warn is called before any is read.
func (f *Files) OfCommit(ref string, warn func(string)) FileSystem {
	return FileSystem{files: f, ref: ref, warn: warn}
}

// As returns the files as they are to a user of the guest, who then owns what is made. The empty name
// stands for the image's user.
func (fs FileSystem) As(user string) FileSystem {
	fs.user = user
	return fs
}

// GuestLoad wakes a branch, and asks its guest how much CPU, memory and disk it uses.
func (f *Files) GuestLoad(ctx context.Context, ref string) (load *guestproto.Load, err error) {
	const root = "0"
	err = f.OfBranch(ref, nil).As(root).read(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpLoad},
		Receive: func(j *guestproto.Job) (err error) {
			load, err = guestproto.Next[*guestproto.Load](j)
			return err
		},
	})
	return load, err
}

func (fs FileSystem) check(req guestproto.Request) error {
	if err := validate.Path(req.Path); err != nil {
		return err
	}
	if err := validate.Path(req.To); err != nil {
		return err
	}
	return validate.Metadata(fs.metadata)
}

// read does a job that changes nothing.
func (fs FileSystem) read(ctx context.Context, job guestlink.Job) error {
	return fs.download(ctx, io.Discard, func(io.Writer) guestlink.Job { return job })
}

// download is read for a job that writes to a client. jobFor returns the job, given the writer to use.
func (fs FileSystem) download(ctx context.Context, client io.Writer, jobFor func(io.Writer) guestlink.Job) error {
	job := jobFor(client)
	if err := fs.check(job.Request); err != nil {
		return err
	}
	if fs.warn != nil {
		return fs.readCommit(ctx, func(c boot.Copy) guestlink.Job { return jobFor(c.Slot.Writer(client)) })
	}
	v, err := fs.files.runner.Visit(ctx, fs.ref)
	if err != nil {
		return err
	}
	defer v.Leave()
	// A watch never ends by itself, so it must not keep a branch from being suspended.
	if job.Op != guestproto.OpWatch {
		var stop func()
		ctx, stop = v.StayAwake(ctx)
		defer stop()
	}
	return fs.do(ctx, v, job)
}

// readCommit does a job in a throwaway copy of the commit's machine.
func (fs FileSystem) readCommit(ctx context.Context, jobFor func(boot.Copy) guestlink.Job) error {
	t, err := fs.files.runner.ResolveNow(ctx, fs.ref)
	if err != nil {
		return err
	}
	return fs.files.copies.With(ctx, t.Commit.ID, nil, func(c boot.Copy) error {
		job := jobFor(c)
		job.User = c.Image.User
		job.WorkDir = c.Image.WorkDir
		if c.Warning != "" {
			fs.warn(c.Warning)
		}
		err := c.Machine.Link().Do(ctx, job)
		if err != nil && c.Warning != "" {
			return fmt.Errorf("%w (%s)", err, c.Warning)
		}
		return err
	})
}

// change does a job that changes a branch's files, and commits it. verb starts the commit's message.
func (fs FileSystem) change(ctx context.Context, verb string, job guestlink.Job) (api.Commit, error) {
	if fs.warn != nil {
		return api.Commit{}, errors.New("the files of a commit cannot be changed")
	}
	if err := fs.check(job.Request); err != nil {
		return api.Commit{}, err
	}
	if err := fs.files.budget.CheckStorage(); err != nil {
		return api.Commit{}, err
	}
	v, err := fs.files.runner.Visit(ctx, fs.ref)
	if err != nil {
		return api.Commit{}, err
	}
	defer v.Leave()
	if err := v.BeginStep(ctx); err != nil {
		return api.Commit{}, err
	}
	ctx, stop := v.StayAwake(ctx)
	defer stop()
	if err := fs.do(ctx, v, job); err != nil {
		return api.Commit{}, err
	}
	message := strings.TrimSpace(verb + " " + job.Path + " " + job.To)
	return commitFiles(ctx, v, strings.ToValidUTF8(message, "\uFFFD"), fs.metadata)
}

// do has a branch's guest do a job.
func (fs FileSystem) do(ctx context.Context, v *runner.Visit, job guestlink.Job) error {
	job.User = cmp.Or(fs.user, v.Image.User)
	job.WorkDir = v.Image.WorkDir
	err := v.Machine.Link().Do(ctx, job)
	if errors.Is(err, archive.ErrMalformed) {
		return fault.Invalid("%v", err).WithHint("Send an uncompressed tar file.")
	}
	return err
}

func commitFiles(ctx context.Context, v *runner.Visit, message string, metadata map[string]string) (api.Commit, error) {
	return v.Commit(
		ctx,
		catalog.Commit{Kind: api.KindFiles, CommitDetail: catalog.CommitDetail{Message: message, Metadata: metadata}},
		nil,
	)
}
