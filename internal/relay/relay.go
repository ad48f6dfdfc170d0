// Package relay joins two byte streams, and looks into one.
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

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// Copy is io.Copy that passes on the end of from.
func Copy(to Conn, from io.Reader) error {
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	// The wrappers hide methods that would ignore the buffer.
	if _, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buf[:]); err != nil {
		return err
	}
	return to.CloseWrite()
}

// Abort closes c so that its peer sees a failure, where c can tell that from an end.
func Abort(c Conn) {
	if tcp, ok := c.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	_ = c.Close()
}

// Join copies both ways until both have ended or one fails, and closes a and b.
// A side that stops reading may still have an answer, so that is no failure.
func Join(a, b Conn) {
	defer a.Close()
	defer b.Close()
	pass := func(to, from Conn) {
		if errors.As(Copy(to, reader{from}), new(readError)) {
			Abort(to)
			Abort(from)
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pass(a, b) })
	pass(b, a)
	back.Wait()
}

type readError struct{ error }

// reader marks its errors.
type reader struct{ io.Reader }

func (r reader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = readError{err}
	}
	return n, err
}

// JoinWithin is Join that aborts both when ctx ends.
func JoinWithin(ctx context.Context, a, b Conn) {
	defer context.AfterFunc(ctx, func() {
		Abort(a)
		Abort(b)
	})()
	Join(a, b)
}

// Accept calls take with each of a listener's connections, until that is closed.
func Accept(listener net.Listener, take func(net.Conn)) {
	for {
		switch conn, err := listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as too many open files
			time.Sleep(100 * time.Millisecond)
		default:
			take(conn)
		}
	}
}
