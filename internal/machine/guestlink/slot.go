package guestlink

import (
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// MountSlot mounts the file system in a slot of the disk at a folder, which it makes if need be. It
// returns the folder's path without symlinks. If the file system is empty, it is given to user, who
// is named as in guestproto.Start.
func (s *Session) MountSlot(ctx context.Context, slot int, path, user string) (mounted string, err error) {
	err = s.Do(ctx, Job{
		Request: guestproto.Request{Op: guestproto.OpMountSlot, Slot: int64(slot), Path: path},
		User:    user,
		WorkDir: "/",
		Receive: func(j *guestproto.Job) error {
			return j.EachEntry(func(e *guestproto.Entry) error {
				mounted = e.Path
				return nil
			})
		},
	})
	return mounted, err
}

// UnmountSlot undoes MountSlot. If it succeeds, the guest has written all of the file system to the
// slot, and has nothing of it cached. If the file system is in use, it stays mounted.
func (s *Session) UnmountSlot(ctx context.Context, slot int, path string) error {
	return s.Do(ctx, Job{
		Request: guestproto.Request{Op: guestproto.OpUnmountSlot, Slot: int64(slot), Path: path},
		Receive: func(j *guestproto.Job) error {
			err := Job{}.receiveAnswer(j)
			if end, failed := errors.AsType[*guestproto.End](err); failed && syscall.Errno(end.Errno) == syscall.EBUSY {
				return api.Errorf(api.CodeFileFailed, "the volume at %s is in use", sanitize(path)).
					WithHint("End the programs that have a file or their working folder in it, and remove other mounts of it or in it.")
			}
			return err
		},
	})
}

// WithSlotFrozen calls use while a slot holds its file system as a clean unmount would leave it.
func (s *Session) WithSlotFrozen(ctx context.Context, slot int, use func() error) error {
	used := make(chan struct{})
	return s.Do(ctx, Job{
		Request: guestproto.Request{Op: guestproto.OpFreezeSlot, Slot: int64(slot)},
		// The End that follows Send thaws the file system.
		Send: func(*guestproto.Job) error {
			<-used
			return nil
		},
		Receive: func(j *guestproto.Job) error {
			_, err := guestproto.Next[*guestproto.Chunk](j)
			if errors.Is(err, io.EOF) {
				err = guestproto.ErrViolation
			}
			if err == nil {
				err = use()
			}
			close(used)
			if err != nil {
				return err
			}
			return Job{}.receiveAnswer(j)
		},
	})
}
