// Package relay passes bytes between two connections, and keeps the difference between a clean end
// and a failure. Start with Join. The package also has small helpers for the servers that do such
// relaying: Accept, Peek, UnmarshalBody, Watched and CutOffAfter.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Conn is a stream whose writing can end before its reading.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

type copyBuffer [64 << 10]byte

var buffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// Copy copies until from ends, and then closes the writing half of to. After a failure it leaves to
// open.
func Copy(to Conn, from io.Reader) error {
	buf := buffers.Get().(*copyBuffer)
	defer buffers.Put(buf)
	// The wrappers hide ReadFrom and WriteTo, with which io.CopyBuffer would ignore the buffer.
	if _, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buf[:]); err != nil {
		return err
	}
	return to.CloseWrite()
}

// Abort closes c. If c is a TCP connection, its peer sees a reset and not a clean end.
func Abort(c Conn) {
	if tcp, ok := c.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	_ = c.Close()
}

// Join copies between a and b until both directions have ended, and then closes both. A failed read
// aborts both. A failed write ends only its own direction, because a peer that has stopped reading
// may still send an answer.
func Join(a, b Conn) {
	defer a.Close()
	defer b.Close()
	pass := func(to, from Conn) {
		if errors.As(Copy(to, markingReader{from}), new(readError)) {
			Abort(to)
			Abort(from)
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pass(a, b) })
	pass(b, a)
	back.Wait()
}

// readError marks an error as coming from the reading side of a copy.
type readError struct{ error }

// markingReader wraps every error but io.EOF in a readError.
type markingReader struct{ io.Reader }

func (r markingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = readError{err}
	}
	return n, err
}

// JoinWithin joins a and b as Join does, and aborts both if ctx ends first.
func JoinWithin(ctx context.Context, a, b Conn) {
	defer context.AfterFunc(ctx, func() {
		Abort(a)
		Abort(b)
	})()
	Join(a, b)
}

// acceptRetry is how long Accept waits after a failure, such as too many open files.
const acceptRetry = 100 * time.Millisecond

// Accept calls take with each of a listener's connections, until the listener is closed. take runs
// on the caller's goroutine.
func Accept(listener net.Listener, take func(net.Conn)) {
	for {
		switch conn, err := listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptRetry)
		default:
			take(conn)
		}
	}
}
