package enginetest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// guestState is all that a commit holds of a fake guest.
type guestState struct {
	Memory guestMemory
	Disk   map[string]string         // the files as of the last sync
	Slots  map[int]map[string]string // the same for each slot that is not empty
}

type guestMemory struct {
	Link      guestproto.LinkState
	Files     map[string]string // synced or not
	Mounts    []slotMount
	Synced    map[string]syncedEntry
	Processes []*process
	Clock     time.Duration // how long the vCPUs have run
	CPU       int64         // the statements that all processes have run
	Hung      bool
	Trusted   []int // the size of each set of certificates that was sent
}

// guest is the kernel and the agent of a fake VM.
type guest struct {
	link    *guestproto.Link
	streams *guestproto.Streams
	exit    func(cause error) // ends the VM
	started func(line string)
	poke    chan struct{} // has the scheduler look at the processes again

	// mu is the guest's one CPU. It guards the rest, and thawed waits on it.
	mu     sync.Mutex
	thawed sync.Cond
	guestState
	ranAt               time.Time // when Clock was last brought up to date
	paused, held, ended bool
	listeners           []*listener // in no commit, since a loaded guest closes them at once
}

// unbootable names a file whose presence on the disk has the boot fail.
const unbootable = "/unbootable"

func newGuest(state guestState, boots bool, exit func(error), started func(string)) *guest {
	g := &guest{guestState: state, exit: exit, started: started, poke: make(chan struct{}, 1), ranAt: time.Now()}
	g.thawed.L = &g.mu
	if boots {
		g.Memory.Files = map[string]string{}
		maps.Copy(g.Memory.Files, g.Disk)
	}
	if _, broken := g.Disk[unbootable]; broken && boots {
		g.panic()
	}
	g.link = guestproto.NewLink(g.Memory.Link)
	g.streams = guestproto.NewStreams(g.link)
	return g
}

// run is the guest's life. With hold, none of its processes runs.
func (g *guest) run(life context.Context, port io.ReadWriteCloser, hold bool) {
	g.change(func() { g.held = hold })
	var parts sync.WaitGroup
	conn := g.link.Accept(gatedPort{port, g})
	parts.Go(func() {
		for {
			m, err := conn.Receive()
			if err != nil {
				return
			}
			g.do(func() {
				conn.Consume()
				g.handle(m, &parts)
			})
		}
	})
	g.schedule(life)
	g.change(func() { g.ended = true })
	conn.Close()
	g.streams.Reset(io.ErrClosedPipe)
	parts.Wait()
}

// gatedPort is the guest's end of the link, on which nothing leaves while the guest stands still.
type gatedPort struct {
	io.ReadWriteCloser
	guest *guest
}

func (p gatedPort) Write(data []byte) (int, error) {
	if !p.guest.do(func() {}) {
		return 0, io.ErrClosedPipe
	}
	return p.ReadWriteCloser.Write(data)
}

// change applies a change from outside, whether or not the guest runs.
func (g *guest) change(apply func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tick()
	apply()
	g.thawed.Broadcast()
	g.wakeScheduler()
}

// do waits until the guest runs, and has it call work. It reports false if the VM ended first.
func (g *guest) do(work func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for !g.runs() && !g.ended {
		g.thawed.Wait()
	}
	if g.ended {
		return false
	}
	g.tick()
	work()
	g.wakeScheduler()
	return true
}

func (g *guest) wakeScheduler() {
	select {
	case g.poke <- struct{}{}:
	default:
	}
}

func (g *guest) runs() bool { return !g.paused && !g.Memory.Hung && !g.ended }

func (g *guest) tick() {
	now := time.Now()
	if g.runs() {
		g.Memory.Clock += now.Sub(g.ranAt)
	}
	g.ranAt = now
}

func (g *guest) setPaused(paused bool) { g.change(func() { g.paused = paused }) }

func (g *guest) file(path string) (text string, found bool) {
	g.change(func() { text, found = g.Memory.Files[path] })
	return text, found
}

// snapshot returns the guest's memory and disk as JSON.
func (g *guest) snapshot() (memory []byte, disk diskImage) {
	g.change(func() {
		g.Memory.Link = g.link.State()
		memory, _ = json.Marshal(g.Memory) // all of its fields can be
		disk = g.imageOfDisk()
	})
	return memory, disk
}

// schedule runs the processes until the VM ends.
func (g *guest) schedule(life context.Context) {
	for {
		var alarm <-chan time.Time
		g.mu.Lock()
		g.tick()
		for _, p := range slices.Clone(g.Memory.Processes) {
			g.advance(p)
		}
		if wait, found := g.untilNextWake(); found {
			alarm = time.After(wait)
		}
		g.mu.Unlock()
		select {
		case <-life.Done():
			return
		case <-g.poke:
		case <-alarm:
		}
	}
}

func (g *guest) untilNextWake() (wait time.Duration, found bool) {
	for _, p := range g.Memory.Processes {
		left := p.WakeAt - g.Memory.Clock
		if g.mayRun(p) && !p.Blocked && (!found || left < wait) {
			wait, found = left, true
		}
	}
	return wait, found
}

// handle is the agent's answer to one message from the host.
func (g *guest) handle(m guestproto.Message, jobs *sync.WaitGroup) {
	switch m := m.(type) {
	case *guestproto.Identify:
		g.streams.Reset(io.ErrClosedPipe)
		g.link.Send(&guestproto.Ready{UnixNanos: m.UnixNanos})
	case *guestproto.Trust:
		g.Memory.Trusted = append(g.Memory.Trusted, len(m.Certificates))
	case *guestproto.Start:
		g.start(m)
	case *guestproto.Input:
		g.feed(m)
	case *guestproto.Signal:
		g.signal(m)
	case *guestproto.Probe:
		g.link.Send(&guestproto.Probed{Handle: m.Handle, CPU: g.cpu(m.Command)})
	case *guestproto.SealDisk:
		g.sync()
		g.link.Send(&guestproto.DiskSealed{})
	case *guestproto.StreamOpen:
		stream := g.streams.Add(m.Handle)
		switch {
		case m.Service == guestproto.ServiceJobs:
			jobs.Go(func() { g.serveJob(stream) })
		case m.Service == guestproto.ServiceListen:
			g.listen(m, stream)
		case m.Service == guestproto.ServiceAccept:
			g.accept(m, stream, jobs)
		case m.Service == guestproto.ServiceTCP && len(m.Address) == 0 && m.Port == EchoPort:
			jobs.Go(func() { echo(stream) })
		default:
			stream.Fail(errors.New("connection refused"))
		}
	case *guestproto.StreamData, *guestproto.StreamTaken, *guestproto.StreamClose:
		_ = g.streams.Deliver(m) // the real host keeps within its window
	}
}

// EchoPort is the only port at which a fake guest listens. Its server sends back what it receives.
const EchoPort = 7

func echo(stream *guestproto.Stream) {
	defer stream.Close()
	stream.Accept()
	if _, err := io.Copy(stream, stream); err == nil {
		// This fails only if the host has left.
		_ = stream.CloseWrite()
	}
}

func (g *guest) hang() { g.Memory.Hung = true }

func (g *guest) panic() { g.stop(vm.CrashError("the guest's kernel panicked")) }

func (g *guest) powerOff() {
	g.sync()
	g.stop(vm.ErrPoweredOff)
}

func (g *guest) reboot() {
	g.sync()
	g.stop(vm.ErrRebooted)
}

func (g *guest) stop(cause error) {
	g.ended = true
	g.exit(cause)
}
