package guestlink

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantEqual[T any](t tester, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.400s\nwant %.400s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func wantCode(t tester, err error, code api.Code) {
	t.Helper()
	if api.CodeOf(err) != code {
		t.Fatalf("got %v, want %s", err, code)
	}
}

// syncList is a slice that is safe for concurrent use.
type syncList[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *syncList[T]) add(items ...T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, items...)
}

func (l *syncList[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

type frame struct {
	id     string
	stream api.Stream
	data   string
}

// memoryLog is a Log whose Reserve waits while its slot is taken.
type memoryLog struct {
	syncList[frame]
	full chan struct{}
}

func (l *memoryLog) Reserve(ctx context.Context) error {
	select {
	case l.full <- struct{}{}:
		<-l.full
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *memoryLog) Append(id string, stream api.Stream, data []byte) {
	l.add(frame{id, stream, string(data)})
}

func (l *memoryLog) Head() uint64 { return uint64(len(l.all())) }

// lossyConn is a stream that loses all that is written after its first bytes.
type lossyConn struct {
	net.Conn
	left int
}

func (l *lossyConn) Write(p []byte) (_ int, err error) {
	if n := min(len(p), l.left); n > 0 {
		l.left -= n
		_, err = l.Conn.Write(p[:n])
	}
	return len(p), err
}

// harness is a session and a scripted agent, which records what it receives and sends what the test
// tells it to. It runs in a synctest bubble, and its methods return once both ends have done all
// that they can.
type harness struct {
	*Session
	t       tester
	log     *memoryLog
	ends    atomic.Int64 // calls of ended
	stop    context.CancelFunc
	served  <-chan error
	streams chan io.ReadWriteCloser

	agent         *guestproto.Link
	agentReceived syncList[guestproto.Message]
	wire          net.Conn
}

func loadHarness(t tester, host State, agent guestproto.LinkState) *harness {
	r := &harness{
		t:       t,
		log:     &memoryLog{full: make(chan struct{}, 1)},
		streams: make(chan io.ReadWriteCloser),
		agent:   guestproto.NewLink(agent),
	}
	r.Session = New(host, r.log, func() {
		// This would deadlock if the session held its lock.
		r.FirstEnded()
		r.ends.Add(1)
	})
	ctx, stop := context.WithCancel(context.Background())
	r.stop = func() {
		stop()
		synctest.Wait()
	}
	t.Cleanup(r.stop)
	r.served = background(func() error {
		return r.Serve(ctx, func(ctx context.Context) (io.ReadWriteCloser, error) {
			select {
			case stream := <-r.streams:
				return stream, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
	})
	return r
}

// withHarness runs a test on a connected session that has started the commands.
func withHarness(t *testing.T, ids []string, test func(t *testing.T, r *harness)) {
	synctest.Test(t, func(t *testing.T) {
		r := loadHarness(t, NewState(), guestproto.LinkState{})
		r.connect()
		for _, id := range ids {
			r.start(id)
		}
		test(t, r)
	})
}

// background runs f, and returns once it has ended or waits.
func background(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	synctest.Wait()
	return done
}

func wantWaiting(t tester, what string, done <-chan error) {
	t.Helper()
	if len(done) > 0 {
		t.Fatalf("%s did not wait: %v", what, <-done)
	}
}

func (r *harness) connect() { r.connectFor(math.MaxInt, math.MaxInt) }

// connectFor cuts the stream, and makes one that carries so many bytes each way.
func (r *harness) connectFor(toGuest, toHost int) {
	r.t.Helper()
	r.cut()
	host, guest := net.Pipe()
	select {
	case r.streams <- &lossyConn{host, toGuest}:
	case err := <-r.served:
		r.t.Fatalf("the session ended: %v", err)
	}
	r.wire = guest
	conn := r.agent.Accept(&lossyConn{guest, toHost})
	go func() {
		defer conn.Close()
		for m, err := conn.Receive(); err == nil; m, err = conn.Receive() {
			r.agentReceived.add(m)
			conn.Consume()
		}
	}()
	synctest.Wait()
}

func (r *harness) cut() {
	if r.wire != nil {
		must(r.t, r.wire.Close())
	}
	synctest.Wait()
}

// fork returns a harness that is loaded from a commit of r, and not yet connected.
func (r *harness) fork() *harness {
	synctest.Wait()
	data, seq, err := r.Capture("")
	must(r.t, err)
	state, err := ParseState(data)
	must(r.t, err)
	next := loadHarness(r.t, state, r.agent.State())
	next.log.add(r.log.all()[:seq]...)
	next.agentReceived.add(r.agentReceived.all()...)
	next.ends.Store(r.ends.Load())
	return next
}

func (r *harness) start(id string) {
	r.t.Helper()
	must(r.t, r.Start(r.t.Context(), Command{ID: id, Stdin: true}, guestproto.Start{Line: id, Stdin: true}))
	synctest.Wait()
}

func (r *harness) agentSends(messages ...guestproto.Message) {
	for _, m := range messages {
		r.agent.Send(m)
	}
	synctest.Wait()
}

// input returns all the input that the agent has heard.
func (r *harness) input() (data []byte) {
	synctest.Wait()
	for _, m := range r.agentReceived.all() {
		if in, ok := m.(*guestproto.Input); ok {
			data = append(data, in.Data...)
		}
	}
	return data
}

func (r *harness) wantAgentReceived(from int, want ...guestproto.Message) {
	r.t.Helper()
	synctest.Wait()
	wantEqual(r.t, "the agent heard", append([]guestproto.Message(nil), r.agentReceived.all()[from:]...), want)
}
