// Package guest is the agent, the program that runs as process 1 of every VM. It mounts the image's
// root file system and then runs the commands that the host sends.
//
// Start at Main in roles.go, which picks what this process is to be. boot.go prepares the machine,
// agent.go dispatches the host's messages, and command.go follows a command from start to end.
//
// The agent must be a static binary even after a plain go build, so it imports neither net nor
// os/user.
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

// agent serves the host's messages, and owns the commands that they start.
type agent struct {
	link      *guestproto.Link
	streams   *guestproto.Streams
	listeners listenerTable

	// Only the goroutine that receives the host's messages uses these fields.
	name  nameKeeper
	trust trustKeeper
	// initGate keeps the image's init from starting until it is closed. It is nil once it is, and
	// without an init.
	initGate *os.File

	// mu guards the remaining fields. A command is started with mu held, so that reap cannot
	// collect its process before it is in the maps.
	mu       sync.Mutex
	byHandle map[uint64]*command // the running commands
	byPID    map[int]*command    // the running commands
	cgroups  cgroupPool
	// traces has the handles of the commands that have a file in guestproto.TraceFolder.
	traces []uint64
	// childless says that the last reap found no child process, and no command has started since.
	childless bool
}

// runAgent serves the host for the life of the machine. It returns only on failure. initGate is as in
// agent.
func runAgent(initGate *os.File) error {
	// More threads would only dirty more pages, which every commit has to store.
	runtime.GOMAXPROCS(1)
	dropSignals()

	if err := registerAsModprobe(); err != nil {
		return err
	}
	link := guestproto.NewLink(guestproto.LinkState{})
	a := &agent{
		link:     link,
		streams:  guestproto.NewStreams(link),
		initGate: initGate,
		byHandle: map[uint64]*command{},
		byPID:    map[int]*command{},
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			a.reap()
		}
	}()

	return serveHost(a.serveConnection)
}

// errCut means that a connection to the host ended. The link can continue on the next connection.
var errCut = errors.New("the link to the host was cut")

// serveConnection handles the messages on one connection. Any error but errCut is fatal to the
// agent.
func (a *agent) serveConnection(stream io.ReadWriteCloser) error {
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

// handle carries out one message. It must not wait for a command or for the host, since no other
// message is received until it returns.
func (a *agent) handle(m guestproto.Message) error {
	switch m := m.(type) {
	case *guestproto.StreamOpen:
		stream := a.streams.Add(m.Handle)
		if m.Service == guestproto.ServiceListen {
			a.listeners.open(m, stream)
		} else {
			go a.serveStream(m, stream)
		}
	case *guestproto.StreamData, *guestproto.StreamTaken:
		return a.streams.Deliver(m)
	case *guestproto.StreamClose:
		defer a.listeners.closeEnded()
		return a.streams.Deliver(m)
	case *guestproto.Identify:
		if m.Hold {
			survey.Hold()
			a.trust.stop()
		}
		// A host that has just loaded this machine knows none of its streams.
		a.streams.Reset(errCut)
		a.listeners.closeEnded()
		if err := a.identify(m); err != nil {
			return err
		}
		a.link.Send(&guestproto.Ready{UnixNanos: m.UnixNanos})
	case *guestproto.SetClock:
		return setClock(m.UnixNanos)
	case *guestproto.Trust:
		a.trust.set(m)
	case *guestproto.Start:
		a.trust.refresh()
		a.releaseInit()
		a.start(m)
	case *guestproto.Input:
		a.withCommand(m.Handle, func(c *command) { c.stdin.enqueue(m) })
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

// releaseInit lets the image's init start. That waits for the first command, which follows the
// host's certificates, because services read theirs only once.
func (a *agent) releaseInit() {
	if a.initGate != nil {
		_ = a.initGate.Close()
		a.initGate = nil
	}
}

// withCommand calls use with mu held, or does nothing if the command is not running.
func (a *agent) withCommand(handle uint64, use func(*command)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c := a.byHandle[handle]; c != nil {
		use(c)
	}
}

// reap collects every child that has exited. The children are commands, helper processes, and the
// orphans that commands left behind.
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
		if c := a.byPID[pid]; c != nil {
			delete(a.byPID, pid)
			delete(a.byHandle, c.handle)
			go a.finish(c, status)
		}
	}
}
