// Package lent is the daemon's end of a folder that a client or a guest lends it. Package folder has
// the messages and the other end.
//
// Start at Folder, whose methods are in read.go. Each sends all of its requests without waiting for an
// answer, so it costs one round trip however many paths it has.
package lent

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/folder"
)

// Conn carries messages to and from whoever lends a folder. One goroutine sends while another
// receives. An answer shares no memory with a later answer.
type Conn interface {
	// Send may leave the request in a buffer if more is set, which says that another follows at once.
	Send(req folder.Request, more bool) error
	Receive() (folder.Answer, error)
}

// ErrGone is the error of a call whose client has left.
var ErrGone = api.Errorf(api.CodeInterrupted, "the client that lent the folder has gone").WithHint("Try again.")

// Folder is a lent folder. Its paths are relative, have slashes and may hold any bytes, and "" is the
// folder itself. Nothing that the lender says is trusted.
//
// It is safe for concurrent use. Calls take turns, so a callback must not call the same Folder.
type Folder struct {
	// life ends when the connection fails, or at Close. Its cause says why.
	life context.Context
	end  context.CancelCauseFunc

	requests chan folder.Request
	answers  chan folder.Answer
	pumps    sync.WaitGroup

	// turn holds a token during an exchange.
	turn chan struct{}
	// owed counts the requests whose last answer has not been taken.
	owed atomic.Int64
}

// queueLength bounds the messages that wait in each direction, and so the memory of a transfer.
const queueLength = 16

// Borrow returns the folder at the other end of conn, and a context that also ends when conn fails.
// The caller must call Close, then make conn's methods return, and then call Wait.
func Borrow(ctx context.Context, conn Conn) (context.Context, *Folder) {
	f := &Folder{
		requests: make(chan folder.Request, queueLength),
		answers:  make(chan folder.Answer, queueLength),
		turn:     make(chan struct{}, 1),
	}
	f.life, f.end = context.WithCancelCause(ctx)
	f.pumps.Go(func() { f.end(f.pumpRequests(conn)) })
	f.pumps.Go(func() { f.end(f.pumpAnswers(conn)) })
	return f.life, f
}

// Close ends the folder's use. Whatever the lender still sends is dropped.
func (f *Folder) Close() { f.end(nil) }

// Wait returns once the Conn has failed, and is no longer used.
func (f *Folder) Wait() { f.pumps.Wait() }

// AwaitsAnswers reports whether the lender has been sent a request whose answer has not been taken.
func (f *Folder) AwaitsAnswers() bool { return f.owed.Load() > 0 }

func (f *Folder) pumpRequests(conn Conn) error {
	for {
		select {
		case req := <-f.requests:
			if err := conn.Send(req, len(f.requests) > 0); err != nil {
				return err
			}
		case <-f.life.Done():
			return nil
		}
	}
}

func (f *Folder) pumpAnswers(conn Conn) error {
	for {
		answer, err := conn.Receive()
		if err != nil {
			return err
		}
		select {
		case f.answers <- answer:
		case <-f.life.Done():
		}
	}
}

type (
	// SendFunc sends a request. A piece's data must not change afterwards.
	SendFunc func(folder.Request) error
	// NextFunc returns the next answer. Answers come in the order of their requests.
	NextFunc func() (folder.Answer, error)
)

// Exchange runs ask and receive at the same time, and returns the first error of either. Answers that
// receive leaves are dropped.
func (f *Folder) Exchange(
	ctx context.Context, ask func(context.Context, SendFunc) error, receive func(context.Context, NextFunc) error,
) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(f.life, func() { cancel(context.Cause(f.life)) })
	defer stop()
	select {
	case f.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { <-f.turn }()
	for f.owed.Load() > 0 {
		if _, err := f.next(ctx); err != nil {
			return err
		}
	}

	var asker sync.WaitGroup
	var askErr error
	asker.Go(func() {
		if askErr = ask(ctx, func(req folder.Request) error { return f.send(ctx, req) }); askErr != nil {
			cancel(askErr)
		}
	})
	err := receive(ctx, func() (folder.Answer, error) { return f.next(ctx) })
	if err != nil {
		cancel(err)
	}
	asker.Wait()
	if err != nil {
		return err
	}
	return askErr
}

// Do sends requests, and returns the first *Failure among their answers.
func (f *Folder) Do(ctx context.Context, requests ...folder.Request) error {
	return f.Exchange(ctx, func(_ context.Context, send SendFunc) error {
		for _, req := range requests {
			if err := send(req); err != nil {
				return err
			}
		}
		return nil
	}, func(_ context.Context, next NextFunc) error {
		for _, req := range requests {
			if req.Op == folder.OpPiece {
				continue
			}
			answer, err := next()
			if err != nil {
				return err
			}
			if err := FailureOf(answer); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *Folder) send(ctx context.Context, req folder.Request) error {
	select {
	case f.requests <- req:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if req.Op != folder.OpPiece {
		f.owed.Add(1)
	}
	return nil
}

func (f *Folder) next(ctx context.Context) (folder.Answer, error) {
	select {
	case answer := <-f.answers:
		if !answer.IsPiece() {
			f.owed.Add(-1)
		}
		return answer, nil
	case <-ctx.Done():
		return folder.Answer{}, context.Cause(ctx)
	}
}

// Failure is the lender's report that it could not do what was asked for one path. The folder can
// still be used.
type Failure struct {
	// Cause is the lender's words, which do not have the path.
	Cause  string
	Reason folder.Reason
}

func (f *Failure) Error() string { return f.Cause }

// Is makes a Failure for a path that is missing match fs.ErrNotExist.
func (f *Failure) Is(target error) bool {
	return f.Reason == folder.Missing && errors.Is(target, fs.ErrNotExist)
}

// FailureOf returns an answer's *Failure, or nil if the request succeeded.
func FailureOf(answer folder.Answer) error {
	const maxCause = 200
	if answer.Failure == "" {
		return nil
	}
	return &Failure{Cause: answer.Failure[:min(len(answer.Failure), maxCause)], Reason: answer.Reason}
}

// Violation returns the error for a lender that breaks the protocol.
func Violation(format string, args ...any) *api.Error {
	return fault.Invalid("the lender of the folder broke the protocol: "+format, args...).
		WithHint("Use a client of the same release as the daemon.")
}
