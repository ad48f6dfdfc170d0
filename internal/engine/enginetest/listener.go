package enginetest

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// listener is a fake guest's side of a stream of guestproto.ServiceListen.
type listener struct {
	// address is a port in decimal, or the path of a Unix socket.
	address  string
	stream   *guestproto.Stream
	messages *guestproto.Job
	// callers are the processes whose connections the host has yet to take.
	callers []caller
}

type caller struct {
	process *process
	words   string
}

// firstFreePort is where the search for a free port starts.
const firstFreePort = 40000

// findListener returns the open listener that matches, or nil.
func (g *guest) findListener(matches func(*listener) bool) *listener {
	g.listeners = slices.DeleteFunc(g.listeners, func(l *listener) bool {
		select {
		case <-l.stream.Done():
			return true
		default:
			return false
		}
	})
	if i := slices.IndexFunc(g.listeners, matches); i >= 0 {
		return g.listeners[i]
	}
	return nil
}

func (g *guest) listenerAt(address string) *listener {
	return g.findListener(func(l *listener) bool { return l.address == address })
}

func (g *guest) listen(m *guestproto.StreamOpen, stream *guestproto.Stream) {
	port := int(m.Port)
	if port == 0 && m.Socket == "" {
		port = firstFreePort
		for g.listenerAt(strconv.Itoa(port)) != nil {
			port++
		}
	}
	l := &listener{address: strconv.Itoa(port), stream: stream, messages: guestproto.NewJob(stream)}
	if m.Socket != "" {
		l.address = guestproto.SocketPrefix + m.Socket
	}
	if port == EchoPort || g.listenerAt(l.address) != nil {
		stream.Fail(errors.New("address already in use"))
		return
	}
	g.listeners = append(g.listeners, l)
	stream.Accept()
	l.send(&guestproto.Listening{Port: uint16(port)})
}

// send ignores a failure, which means that the host has left.
func (l *listener) send(m guestproto.Message) {
	_ = l.messages.Send(m)
	_ = l.messages.Flush()
}

// call runs `call ADDRESS WORDS`. The process waits until accept has finished the call.
func (g *guest) call(p *process, argument string) {
	address, words, _ := strings.Cut(argument, " ")
	l := g.listenerAt(address)
	if l == nil {
		p.Status = 1
		return
	}
	p.Blocked = true
	p.calling = true
	l.callers = append(l.callers, caller{p, words})
	l.send(&guestproto.Incoming{Address: []byte{127, 0, 0, 1}, Port: firstFreePort - 1})
}

// accept gives a stream to the oldest caller of a listener.
func (g *guest) accept(m *guestproto.StreamOpen, stream *guestproto.Stream, jobs *sync.WaitGroup) {
	l := g.findListener(func(l *listener) bool { return l.stream.Handle() == m.Listener })
	if l == nil || len(l.callers) == 0 {
		stream.Fail(errors.New("the listener is closed"))
		return
	}
	c := l.callers[0]
	l.callers = l.callers[1:]
	jobs.Go(func() {
		defer stream.Close()
		stream.Accept()
		// If the host has left, the read fails too.
		_, _ = io.WriteString(stream, c.words)
		_ = stream.CloseWrite()
		answer, err := io.ReadAll(stream)
		g.do(func() {
			g.print(c.process, string(answer), false)
			c.process.Blocked = false
			c.process.calling = false
			if err != nil {
				c.process.Status = 1
			}
		})
	})
}
