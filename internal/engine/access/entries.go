package access

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// This file has the operations on files that answer with all that the agent knows of an entry, such as
// its absolute path, its owner's name and its extended attributes. E2B's protocol needs those.

// Describe is StatFile with a whole entry.
func (fs FileSystem) Describe(ctx context.Context, path string) (*guestproto.Entry, error) {
	return onlyEntry(fs.readEntries(ctx, guestproto.Request{Op: guestproto.OpStat, Path: path, Long: true}))
}

// Walk describes what is in a folder, and in the folders up to depth-1 levels below it.
func (fs FileSystem) Walk(ctx context.Context, path string, depth int64) ([]*guestproto.Entry, error) {
	return fs.readEntries(ctx, guestproto.Request{Op: guestproto.OpList, Path: path, Deeper: max(depth-1, 0), Long: true})
}

// changeEntry is change for a job that is to answer with the entry that it has made.
func (fs FileSystem) changeEntry(ctx context.Context, verb string, job guestlink.Job) (*guestproto.Entry, error) {
	var entries []*guestproto.Entry
	job.Long = true
	job.Receive = collectEntries(&entries)
	_, err := fs.change(ctx, verb, job)
	return onlyEntry(entries, err)
}

// Put is WriteFile with extended attributes, which are given as names and values in turn.
func (fs FileSystem) Put(ctx context.Context, path string, xattrs []string, content io.Reader) (*guestproto.Entry, error) {
	return fs.changeEntry(ctx, "write", WriteJob(path, KeepMode, content, xattrs...))
}

// AddFolder is MakeFolder, and describes the folder.
func (fs FileSystem) AddFolder(ctx context.Context, path string) (*guestproto.Entry, error) {
	return fs.changeEntry(ctx, "mkdir", guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMkdir, Path: path}})
}

// Rename gives a file exactly the path to, and makes the folders above that.
func (fs FileSystem) Rename(ctx context.Context, path, to string) (*guestproto.Entry, error) {
	return fs.changeEntry(
		ctx,
		"move",
		guestlink.Job{Request: guestproto.Request{Op: guestproto.OpMove, Path: path, To: to, Recursive: true}},
	)
}

// Watch calls each with the changes in a folder, of which the first is guestproto.Watching. With
// withEntries, each also gets the entry that changed, if it exists. Watch ends only with an error, as
// when the machine sleeps.
func (fs FileSystem) Watch(
	ctx context.Context,
	path string,
	recursive, withEntries bool,
	each func(*guestproto.Event, *guestproto.Entry) error,
) error {
	return fs.read(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpWatch, Path: path, Recursive: recursive, Long: withEntries},
		Receive: func(j *guestproto.Job) error {
			err := receiveChanges(j, each)
			if errors.Is(err, io.EOF) {
				return fmt.Errorf("%w: a watch ended", guestproto.ErrViolation)
			}
			return err
		},
	})
}

func receiveChanges(j *guestproto.Job, each func(*guestproto.Event, *guestproto.Entry) error) error {
	for {
		event, err := guestproto.Next[*guestproto.Event](j)
		if err != nil {
			return err
		}
		var entry *guestproto.Entry
		if event.Entry {
			if entry, err = guestproto.Next[*guestproto.Entry](j); err != nil {
				return err
			}
		}
		if err := each(event, entry); err != nil {
			return err
		}
	}
}
