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

// Open returns a stream that the guest has accepted, or its reason as a
// guestproto.ClosedError. ctx bounds only the opening.
func (s *Session) Open(ctx context.Context, m guestproto.StreamOpen) (*guestproto.Stream, error) {
	defer s.expectAnswer()()
	var stream *guestproto.Stream
	if err := s.when(ctx, func() (bool, error) {
		s.lastHandle++
		m.Handle, stream = s.lastHandle, s.streams.Add(s.lastHandle)
		s.link.Send(&m)
		return true, nil
	}); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	if err := stream.Accepted(); err != nil {
		if reason, ok := errors.AsType[guestproto.ClosedError](err); ok {
			err = guestproto.ClosedError(guestText(string(reason)))
		}
		return nil, err
	}
	return stream, nil
}

// Job is a request to the agent, and what goes with it.
type Job struct {
	guestproto.Request
	User, WorkDir string
	// Send, if not nil, sends what follows the request, but its End. It is waited for.
	Send func(*guestproto.Job) error
	// Receive, if not nil, takes the answer with its End.
	Receive func(*guestproto.Job) error
}

// changingOps are the jobs after which a machine differs for its users.
var changingOps = []guestproto.Op{
	guestproto.OpWrite, guestproto.OpUnpack, guestproto.OpLayer, guestproto.OpMkdir, guestproto.OpMove, guestproto.OpRemove, guestproto.OpGrow,
}

// Do has the agent do a job.
func (s *Session) Do(ctx context.Context, job Job) error {
	defer s.expectAnswer()()
	if slices.Contains(changingOps, job.Op) {
		defer s.BeginWork()()
	}
	stream, err := s.Open(ctx, guestproto.StreamOpen{Service: guestproto.ServiceJobs, User: job.User, WorkDir: job.WorkDir})
	if err != nil {
		return explain(ctx, err)
	}
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	j := guestproto.NewJob(stream)
	var sender sync.WaitGroup
	var sendErr error
	sender.Go(func() {
		if sendErr = j.Send(&job.Request); sendErr == nil && job.Send != nil {
			if sendErr = job.Send(j); sendErr == nil {
				sendErr = j.Send(&guestproto.End{})
			}
		}
		if sendErr != nil {
			_ = stream.Close()
		}
	})
	if job.Receive != nil {
		err = job.Receive(j)
	} else if _, err = guestproto.Next[*guestproto.End](j); errors.Is(err, io.EOF) {
		err = nil
	}
	_ = stream.Close()
	if sender.Wait(); errors.Is(err, io.ErrClosedPipe) && sendErr != nil {
		err = sendErr
	}
	return explain(ctx, err)
}

// ErrFull means that a job ran out of space in the guest.
var ErrFull = api.Errorf(api.CodeFileFailed, "the guest's disk is full").WithHint("Remove files in the guest, or run `ramet resize --disk`.")

func explain(ctx context.Context, err error) error {
	end, failed := errors.AsType[*guestproto.End](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case failed && syscall.Errno(end.Errno) == syscall.ENOENT:
		return api.Errorf(api.CodeNotFound, "%s", guestText(end.Failure)).WithHint("`ramet files ls BRANCH:FOLDER` lists a folder. A relative path starts where commands do.")
	case failed && syscall.Errno(end.Errno) == syscall.ENOSPC:
		return fmt.Errorf("%w: %s", ErrFull, guestText(end.Failure))
	case failed && syscall.Errno(end.Errno) == syscall.ENOTEMPTY:
		return api.Errorf(api.CodeFileFailed, "%s", guestText(end.Failure)).WithHint("`ramet files rm -r` removes a folder with all in it.")
	case failed || errors.As(err, new(guestproto.ClosedError)) || errors.Is(err, guestproto.ErrViolation):
		return api.Errorf(api.CodeFileFailed, "%s", guestText(err.Error())).WithHint("Look at the path with `ramet files stat`.")
	case errors.Is(err, ErrClosed) && !errors.Is(err, ErrHung):
		return api.Errorf(api.CodeInterrupted, "the machine slept or ended meanwhile").WithHint("Try again. No file is left half written.")
	}
	return err
}
