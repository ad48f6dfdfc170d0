package guestlink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Open opens a stream, and waits until the guest has accepted it. It fills in m's Handle. If the
// guest refuses, the error is a guestproto.ClosedError. ctx bounds only the opening, and the caller
// must close the stream.
func (s *Session) Open(ctx context.Context, m guestproto.StreamOpen) (*guestproto.Stream, error) {
	answered := s.expectAnswer()
	defer answered()
	var stream *guestproto.Stream
	err := s.waitUntil(ctx, func() (bool, error) {
		m.Handle = s.newHandle()
		stream = s.streams.Add(m.Handle)
		s.link.Send(&m)
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	stopClosing := context.AfterFunc(ctx, func() { _ = stream.Close() })
	defer stopClosing()
	if err := stream.Accepted(); err != nil {
		if reason, ok := errors.AsType[guestproto.ClosedError](err); ok {
			return nil, guestproto.ClosedError(sanitize(string(reason)))
		}
		return nil, err
	}
	return stream, nil
}

// Job is a request to the agent, with the functions that send its data and receive its answer.
type Job struct {
	guestproto.Request
	// User owns the files that the job makes, and relative paths start at WorkDir. Both are as in
	// guestproto.Start.
	User, WorkDir string
	// Send sends the data that follows the request, without the closing End. It is nil if there is
	// none. It runs concurrently with Receive, and Do waits for it to return.
	Send func(*guestproto.Job) error
	// Receive reads the answer, including its End. It is nil if the answer is only an End.
	Receive func(*guestproto.Job) error
}

// changingOps are the operations that change what a machine's users see, and so count as work.
var changingOps = []guestproto.Op{
	guestproto.OpWrite, guestproto.OpUnpack, guestproto.OpLayer, guestproto.OpMkdir,
	guestproto.OpMove, guestproto.OpRemove, guestproto.OpGrow,
	guestproto.OpMountSlot, guestproto.OpUnmountSlot, guestproto.OpFreezeSlot,
}

// Do has the agent carry out a job, and waits for its end. A failure in the guest is returned as an
// *api.Error.
func (s *Session) Do(ctx context.Context, job Job) error {
	answered := s.expectAnswer()
	defer answered()
	if slices.Contains(changingOps, job.Op) {
		endWork := s.BeginWork()
		defer endWork()
	}
	job.Holes = s.protocol >= guestproto.HolesVersion
	open := guestproto.StreamOpen{Service: guestproto.ServiceJobs, User: job.User, WorkDir: job.WorkDir}
	stream, err := s.Open(ctx, open)
	if err != nil {
		return jobError(ctx, err)
	}
	stopClosing := context.AfterFunc(ctx, func() { _ = stream.Close() })
	defer stopClosing()
	return jobError(ctx, job.exchange(stream))
}

// exchange sends the job and receives its answer, and then closes the stream. It does both at once,
// since the agent may fail and answer before it has read all the data.
func (job Job) exchange(stream *guestproto.Stream) error {
	conn := guestproto.NewJob(stream)
	conn.Holes = job.Holes
	var sender sync.WaitGroup
	var sendErr error
	sender.Go(func() {
		sendErr = job.sendRequest(conn)
		if sendErr != nil {
			// No answer will come, so the receiver must be interrupted.
			_ = stream.Close()
		}
	})
	err := job.receiveAnswer(conn)
	_ = stream.Close()
	sender.Wait()
	if errors.Is(err, io.ErrClosedPipe) && sendErr != nil {
		return sendErr
	}
	return err
}

func (job Job) sendRequest(conn *guestproto.Job) error {
	if err := conn.Send(&job.Request); err != nil {
		return err
	}
	if job.Send == nil {
		return nil
	}
	if err := job.Send(conn); err != nil {
		return err
	}
	return conn.Send(&guestproto.End{})
}

func (job Job) receiveAnswer(conn *guestproto.Job) error {
	if job.Receive != nil {
		return job.Receive(conn)
	}
	if _, err := guestproto.Next[*guestproto.End](conn); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// ErrFull means that a job ran out of space in the guest.
var ErrFull = api.Errorf(api.CodeFileFailed, "the guest's disk is full").
	WithHint("Remove files in the guest, or run `ramet resize --disk`.")

// jobError translates the result of a job into an error for the user. It returns nil for nil, and
// passes on errors that it does not know, such as those of the job's own Send and Receive.
func jobError(ctx context.Context, err error) error {
	end, failedInGuest := errors.AsType[*guestproto.End](err)
	failedWith := func(errno syscall.Errno) bool { return failedInGuest && syscall.Errno(end.Errno) == errno }
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case failedWith(syscall.ENOENT):
		return api.Errorf(api.CodeNotFound, "%s", sanitize(end.Failure)).
			WithHint("`ramet files ls BRANCH:FOLDER` lists a folder. A relative path starts where commands do.")
	case failedWith(syscall.ENOSPC):
		return fmt.Errorf("%w: %s", ErrFull, sanitize(end.Failure))
	case failedWith(syscall.ENOTEMPTY):
		return api.Errorf(api.CodeFileFailed, "%s", sanitize(end.Failure)).
			WithHint("`ramet files rm -r` removes a folder with all in it.")
	case failedInGuest || errors.As(err, new(guestproto.ClosedError)) || errors.Is(err, guestproto.ErrViolation):
		return api.Errorf(api.CodeFileFailed, "%s", sanitize(err.Error())).
			WithHint("Look at the path with `ramet files stat`.")
	case errors.Is(err, ErrClosed) && !errors.Is(err, ErrHung):
		return api.Errorf(api.CodeInterrupted, "the machine slept or ended meanwhile").
			WithHint("Try again. No file is left half written.")
	}
	return err
}
