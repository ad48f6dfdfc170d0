package guestproto

import (
	"bytes"
	"io"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
)

// fakePort is a stream whose other side is the test.
type fakePort struct {
	in     chan []byte
	unread []byte
	closed chan struct{}
	close  func()

	mu  sync.Mutex
	out []byte
}

func newFakePort() *fakePort {
	p := &fakePort{in: make(chan []byte), closed: make(chan struct{})}
	p.close = sync.OnceFunc(func() { close(p.closed) })
	return p
}

func (p *fakePort) Read(buf []byte) (int, error) {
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

func (p *fakePort) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.out = append(p.out, data...)
	return len(data), nil
}

func (p *fakePort) Close() error {
	p.close()
	return nil
}

// endpoint is a Conn that consumes all it receives. It runs in a synctest bubble, so
// a test moves every byte itself, and knows when the Conn has done all it can.
type endpoint struct {
	t        *testing.T
	link     *Link
	conn     *Conn
	fakePort *fakePort
	received []Message
	err      error // what ended Receive
}

// startEndpoint connects a link to a new fakePort. connect is the link's Dial or Accept.
func startEndpoint(t *testing.T, connect func(io.ReadWriteCloser) *Conn) *endpoint {
	e := &endpoint{t: t, fakePort: newFakePort()}
	e.conn = connect(e.fakePort)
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

func (e *endpoint) stop() {
	e.fakePort.close()
	synctest.Wait()
}

func (e *endpoint) feed(data []byte) {
	select {
	case e.fakePort.in <- data:
	case <-e.fakePort.closed:
	}
	synctest.Wait()
}

// sent returns what the endpoint has written since the last call.
func (e *endpoint) sent() (data []byte) {
	synctest.Wait()
	e.fakePort.mu.Lock()
	defer e.fakePort.mu.Unlock()
	data, e.fakePort.out = e.fakePort.out, nil
	return data
}

// exchange carries bytes both ways until neither end has more.
func exchange(host, agent *endpoint) {
	for {
		down, up := host.sent(), agent.sent()
		if len(down)+len(up) == 0 {
			return
		}
		agent.feed(down)
		host.feed(up)
	}
}

func (e *endpoint) wantSent(want []byte) {
	e.t.Helper()
	if got := e.sent(); !bytes.Equal(got, want) {
		e.t.Fatalf("sent %x, want %x", got, want)
	}
}

func (e *endpoint) wantReceived(want ...Message) {
	e.t.Helper()
	synctest.Wait()
	if e.err != nil || !reflect.DeepEqual(e.received, want) {
		e.t.Fatalf("received %d messages, and then %v; want %d, or they differ", len(e.received), e.err, len(want))
	}
}
