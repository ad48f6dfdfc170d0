// Package lenttest lends a folder of this computer to a test, without a WebSocket.
package lenttest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/folder"
)

// Client stands for a client that lends a folder. It answers with the same code as the Go SDK.
type Client struct {
	Dir      string
	Writable bool
	// Before sees each request before it is carried out, unless it is nil. If it returns false, the
	// client goes away instead.
	Before func(folder.Request) (stay bool)
	// Edit may change each answer before it is sent, unless it is nil.
	Edit func(*folder.Answer)
}

// Lend lends a folder for reading, until the end of the test.
func Lend(t testing.TB, dir string) *lent.Folder { return Client{Dir: dir}.Lend(t) }

// Lend lends the client's folder until the end of the test. In a test with a fake clock, no entry is
// ever settled.
func (c Client) Lend(t testing.TB) *lent.Folder {
	life, leave := context.WithCancel(context.Background())
	p := pipe{gone: life.Done(), requests: make(chan folder.Request), answers: make(chan folder.Answer)}
	var serving sync.WaitGroup
	serving.Go(func() {
		defer leave()
		c.serve(p)
	})
	_, f := lent.Borrow(context.Background(), p)
	t.Cleanup(func() {
		f.Close()
		leave()
		f.Wait()
		serving.Wait()
	})
	return f
}

func (c Client) serve(p pipe) {
	lender := folder.Lender{Path: c.Dir, Writable: c.Writable}
	defer lender.Close()
	for {
		req, err := take(p.requests, p.gone)
		if err != nil || c.Before != nil && !c.Before(req) {
			return
		}
		// If this fails, so does the next take.
		_ = lender.Serve(req, func(answer folder.Answer) error {
			answer.Piece.Data = slices.Clone(answer.Piece.Data)
			if c.Edit != nil {
				c.Edit(&answer)
			}
			return put(p.answers, answer, p.gone)
		})
	}
}

// pipe is a lent.Conn on channels.
type pipe struct {
	gone     <-chan struct{}
	requests chan folder.Request
	answers  chan folder.Answer
}

func (p pipe) Send(req folder.Request, _ bool) error { return put(p.requests, req, p.gone) }
func (p pipe) Receive() (folder.Answer, error)       { return take(p.answers, p.gone) }

func put[T any](to chan<- T, message T, gone <-chan struct{}) error {
	select {
	case to <- message:
		return nil
	case <-gone:
		return lent.ErrGone
	}
}

func take[T any](from <-chan T, gone <-chan struct{}) (message T, err error) {
	select {
	case message = <-from:
		return message, nil
	case <-gone:
		return message, lent.ErrGone
	}
}
