// Package guest is the agent: process 1 of every VM. It brings up the image's
// root file system, and runs the commands that the host sends.
//
// It imports neither net nor os/user, so that a plain go build is static.
package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/guest/survey"
)

type agent struct {
	link     *guestproto.Link
	streams  *guestproto.Streams
	hostname string // the last that the host gave
	trust    trust

	mu        sync.Mutex
	commands  map[uint64]*command // those running, by handle
	children  map[int]*command    // the same, by pid
	cgroups   cgroups
	traces    []uint64 // the commands that have a file in guestproto.TraceFolder
	childless bool     // it was at the last look, and has started no command since
}

// serve serves the host. It returns only on failure.
func serve() error {
	// More threads would only dirty more pages.
	runtime.GOMAXPROCS(1)
	// A signal that a user aims at process 1 must not end the machine. Ignoring
	// them instead would be inherited by commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT, syscall.SIGPIPE)

	if err := standInForModprobe(); err != nil {
		return err
	}
	a := &agent{link: guestproto.NewLink(guestproto.LinkState{}), commands: map[uint64]*command{}, children: map[int]*command{}}
	a.streams = guestproto.NewStreams(a.link)
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			a.reap()
		}
	}()

	return serveHost(a.serve)
}

// errCut means that a stream ended, and that the link can go on over another.
var errCut = errors.New("the link to the host was cut")

func (a *agent) serve(stream io.ReadWriteCloser) error {
	conn := a.link.Accept(stream)
	defer conn.Close()
	for {
		m, err := conn.Receive()
		if errors.Is(err, guestproto.ErrViolation) {
			return err
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errCut, err)
		}
		conn.Consume()
		if err := a.handle(m); err != nil {
			return err
		}
	}
}

// handle does not wait for a command, or for the host.
func (a *agent) handle(m guestproto.Message) error {
	switch m := m.(type) {
	case *guestproto.StreamOpen:
		go a.serveStream(m, a.streams.Add(m.Handle))
	case *guestproto.StreamData, *guestproto.StreamTaken, *guestproto.StreamClose:
		return a.streams.Deliver(m)
	case *guestproto.Identify:
		if m.Hold {
			survey.Hold()
		}
		a.streams.Reset(errCut)
		if err := a.identify(m); err != nil {
			return err
		}
		a.link.Send(&guestproto.Ready{UnixNanos: m.UnixNanos})
	case *guestproto.SetClock:
		return setClock(m.UnixNanos)
	case *guestproto.Start:
		a.start(m)
	case *guestproto.Input:
		a.withCommand(m.Handle, func(c *command) { c.stdin.add(m) })
	case *guestproto.Signal:
		a.withCommand(m.Handle, func(c *command) { c.signal(syscall.Signal(m.Number)) })
	case *guestproto.Resize:
		a.withCommand(m.Handle, func(c *command) { c.resize(m.Rows, m.Cols) })
	case *guestproto.Probe:
		a.probe(m)
	case *guestproto.SealDisk:
		answer := &guestproto.DiskSealed{}
		if err := sealDisk(); err != nil {
			answer.Failure = err.Error()
		}
		a.link.Send(answer)
	}
	return nil
}

// withCommand calls use under the lock, unless the command has ended.
func (a *agent) withCommand(handle uint64, use func(*command)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c := a.commands[handle]; c != nil {
		use(c)
	}
}

// reap collects every dead child: commands, and the orphans that they left.
func (a *agent) reap() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			a.childless = errors.Is(err, syscall.ECHILD)
			return
		}
		if c := a.children[pid]; c != nil {
			delete(a.children, pid)
			delete(a.commands, c.handle)
			go a.finish(c, status)
		}
	}
}
