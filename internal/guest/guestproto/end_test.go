package guestproto

import (
	"bytes"
	"io"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
)

// port is a stream whose other side is the test.
type port struct {
	in     chan []byte
	unread []byte
	closed chan struct{}
	close  func()

	mu  sync.Mutex
	out []byte
}

func newPort() *port {
	p := &port{in: make(chan []byte), closed: make(chan struct{})}
	p.close = sync.OnceFunc(func() { close(p.closed) })
	return p
}

func (p *port) Read(buf []byte) (int, error) {
	if len(p.unread) == 0 {
		select {
		case p.unread = <-p.in:
		case <-p.closed:
			return 0, io.EOF
		}
	}
	n := copy(buf, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

func (p *port) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.out = append(p.out, data...)
	return len(data), nil
}

func (p *port) Close() error {
	p.close()
	return nil
}

// end is a Conn that consumes all it receives. It runs in a synctest bubble, so
// a test moves every byte itself, and knows when the Conn has done all it can.
type end struct {
	t        *testing.T
	link     *Link
	conn     *Conn
	port     *port
	received []Message
	err      error // what ended Receive
}

// start takes a Link's Dial or Accept.
func start(t *testing.T, connect func(io.ReadWriteCloser) *Conn) *end {
	e := &end{t: t, port: newPort()}
	e.conn = connect(e.port)
	e.link = e.conn.link
	go func() {
		defer e.conn.Close()
		for {
			var m Message
			if m, e.err = e.conn.Receive(); e.err != nil {
				return
			}
			e.received = append(e.received, m)
			e.conn.Consume()
		}
	}()
	t.Cleanup(e.stop)
	return e
}

func (e *end) stop() {
	e.port.close()
	synctest.Wait()
}

func (e *end) feed(data []byte) {
	select {
	case e.port.in <- data:
	case <-e.port.closed:
	}
	synctest.Wait()
}

// sent takes what the end has written.
func (e *end) sent() (data []byte) {
	synctest.Wait()
	e.port.mu.Lock()
	defer e.port.mu.Unlock()
	data, e.port.out = e.port.out, nil
	return data
}

// exchange carries bytes both ways until neither end has more.
func exchange(host, agent *end) {
	for {
		down, up := host.sent(), agent.sent()
		if len(down)+len(up) == 0 {
			return
		}
		agent.feed(down)
		host.feed(up)
	}
}

func (e *end) wantSent(want []byte) {
	e.t.Helper()
	if got := e.sent(); !bytes.Equal(got, want) {
		e.t.Fatalf("sent %x, want %x", got, want)
	}
}

func (e *end) wantReceived(want ...Message) {
	e.t.Helper()
	synctest.Wait()
	if e.err != nil || !reflect.DeepEqual(e.received, want) {
		e.t.Fatalf("received %d messages, and then %v; want %d, or they differ", len(e.received), e.err, len(want))
	}
}
