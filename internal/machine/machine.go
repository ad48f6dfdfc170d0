// Package machine is one live VM and all that it holds: its files, its link to
// the guest, and the pages that it wrote since its last commit.
package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Config is a machine to start.
type Config struct {
	Store *store.Store
	// From must be durable, and safe from collection while the machine lives.
	// With Boot, it has only a shape and a disk.
	From     catalog.Machine
	Boot     *vm.Boot
	GPU      vm.GPU // for a shape that has one, which always boots
	Link     guestlink.State
	Hostname string
	Hold     bool           // keep its programs from running
	Rules    *network.Rules // nil for no network
	Log      guestlink.Log
	Ended    func() // as for guestlink.New
}

// Machine is a running or suspended VM. Suspend, Resume, Grow, Trim and Commit are for one
// goroutine at a time. The rest is safe for concurrent use.
type Machine struct {
	Link    *guestlink.Session
	Network *network.Stack
	Desktop *desktop.Desktop

	store   *store.Store
	driver  vm.Driver
	info    vm.Info
	vm      vm.VM
	files   []*pagefs.File // beside the disk
	disk    *pagefs.Disk
	left    atomic.Pointer[store.Hold] // the disk, after the guest has shut down
	leftErr error                      // why that could not be stored; set before done is closed

	hold     hold
	diskOnly bool // it has a GPU, whose state cannot be saved, so neither is its memory

	life context.Context // ends with the reason why the machine did
	end  context.CancelCauseFunc
	done chan struct{}
	// greeted is closed once the agent has its identity, or the machine has ended.
	greeted chan struct{}

	// storing is held to store memory, and to change the next four.
	storing sync.Mutex
	last    catalog.Machine // the last commit, or what it started from, in its present shape
	ahead   ahead
	dirty   []vm.Extent   // pages that differ from both, and that the VM will not name again
	rest    time.Duration // between looks for pages to store ahead

	suspended bool
	pausedAt  time.Time     // zero while the vCPUs run
	behind    time.Duration // how long the guest's clock stood still since it was set
}

// Start returns a machine whose vCPUs run. ctx bounds only the start.
func (h Host) Start(ctx context.Context, cfg Config) (_ *Machine, err error) {
	spec := vm.Spec{Shape: cfg.From.Shape, Added: cfg.From.Added, Boot: cfg.Boot, GPU: cfg.GPU}
	var driver vm.Driver
	var connections network.State
	if cfg.Boot == nil {
		driver, spec.Devices, connections, err = h.read(cfg.Store, cfg.From)
	} else if driver, err = h.Booter(spec.Shape); err == nil {
		if cfg.From.Fingerprint.Protocol = guestproto.Version; !spec.Shape.GPU {
			cfg.From.Memory = store.Volume{Size: driver.MemorySize(spec.Shape)}
		}
	}
	if err != nil {
		return nil, err
	}
	held, err := h.planHold(ctx, driver, cfg)
	if err != nil {
		return nil, err
	}
	m := &Machine{
		Link:  guestlink.New(cfg.Link, cfg.Log, cfg.Ended),
		store: cfg.Store, driver: driver, info: driver.Info(), last: cfg.From, done: make(chan struct{}), greeted: make(chan struct{}),
	}
	m.Link.HangLimit = cmp.Or(h.HangLimit, guestlink.DefaultHangLimit)
	m.diskOnly, m.hold = spec.Shape.GPU, held
	m.Desktop = desktop.New(desktopGuest{m, spec.Shape.VCPU}, m.info.Fingerprint.Accelerator == api.AcceleratorEmulation)
	m.life, m.end = context.WithCancelCause(context.Background())
	defer context.AfterFunc(ctx, func() { m.end(context.Cause(ctx)) })()
	err = m.call(func(ctx context.Context) error { return m.launch(ctx, h, spec, cfg.Link.Link.Key) })
	if m.vm != nil {
		m.Network = h.Network.Attach(m.vm.Card(), connections, cfg.Rules)
		m.Network.Probe()
		for _, c := range cfg.Link.Commands {
			m.Network.Count(c.ID)
		}
	}
	m.Link.SetPaused(false)
	go m.supervise(cfg.Hostname, cfg.Hold)
	if err != nil {
		<-m.done
		return nil, err
	}
	return m, nil
}

// Ready waits until the guest has its clock, its randomness and its name. No
// command may be sent before. If ctx ends first, so does the machine.
func (m *Machine) Ready(ctx context.Context) error {
	select {
	case <-m.greeted:
	default:
		defer context.AfterFunc(ctx, func() { m.end(context.Cause(ctx)) })()
		<-m.greeted
	}
	return m.Err()
}

// read returns what a driver and a network need to carry on from a commit.
func (h Host) read(s *store.Store, from catalog.Machine) (driver vm.Driver, devices []byte, connections network.State, err error) {
	var saved []byte
	if driver, err = h.driverFor(from.Fingerprint); err == nil {
		devices, err = s.ReadAll(from.Devices)
	}
	if err == nil {
		saved, err = s.ReadAll(from.Network)
	}
	if err == nil {
		connections, err = network.ParseState(saved)
	}
	return driver, devices, connections, err
}

// launch opens the machine's files, and gives them to a spare VMM or a new one.
// boot is the same for all machines that descend from one.
func (m *Machine) launch(ctx context.Context, h Host, spec vm.Spec, boot uint64) (err error) {
	from, fs := m.last, h.Files
	m.files = []*pagefs.File{m.openMemory(fs)}
	spec.Files = vm.Files{Dir: fs.Dir(), Namespace: fs.Namespace(), Memory: m.files[0].Name()}
	offset, _ := vm.Room(from.Shape, from.Added)
	for i, size := range from.Added {
		part := fs.MemoryPart(m.store, from.Memory, fmt.Sprintf("memory%d-", i+1), offset, size, m.fail)
		m.files, spec.Files.Added, offset = append(m.files, part), append(spec.Files.Added, part.Name()), offset+size
	}
	var ahead *spare
	if spec.Boot == nil {
		defer fs.Prefetch(m.files[0], m.store, boot)() // not beside the load, which it would slow
		ahead = h.Spares.take(m.driver, from)
	}
	if ahead == nil {
		m.disk = fs.Disk(m.store, from.Disk, m.fail)
		spec.Files.Disk = m.disk.Name()
		m.vm, err = m.driver.Start(ctx, spec)
		return err
	}
	for _, file := range m.files {
		ahead.late.Show(file)
	}
	m.files, m.disk, spec.Files.Late = append(m.files, ahead.late), ahead.disk, ahead.late.Name()
	m.disk.Bind(m.store, from.Disk, m.fail)
	m.vm, err = ahead.Load(ctx, spec)
	return err
}

// supervise serves the link for as long as the machine lives, then frees it all.
func (m *Machine) supervise(hostname string, hold bool) {
	defer close(m.done)
	for _, file := range m.files {
		defer file.Close()
	}
	defer m.disk.Close()
	if m.vm == nil {
		return
	}
	var link sync.WaitGroup
	if m.info.Tracking == vm.SinceSnapshot && !m.diskOnly {
		link.Go(m.workAhead)
	}
	link.Go(func() { m.fail(m.Link.Serve(m.life, m.vm.Dial)) })
	link.Go(func() { m.fail(m.Link.Watch(m.life, m.withheld)) })
	link.Go(func() {
		defer close(m.greeted)
		_ = m.call(func(ctx context.Context) error { return m.Link.Identify(ctx, hostname, hold) }) // Err has it
		_ = m.call(m.awaitSystemCalls)
	})
	select {
	case <-m.vm.Done():
		m.fail(m.vm.Err())
	case <-m.life.Done():
	}
	m.disk.Abandon()
	m.vm.Kill()
	m.Network.Close()
	link.Wait()
	m.storing.Lock()
	m.ahead.drop()
	m.storing.Unlock()
	if ShutDown(m.Err()) {
		m.keepDisk()
	}
}

// withheld returns how long the host has kept the guest from running since the last call.
func (m *Machine) withheld() time.Duration {
	if m.disk.Stalled() {
		return vm.Patience
	}
	return m.vm.Starved()
}

// fail ends the machine, unless it has ended. It does not wait.
func (m *Machine) fail(cause error) { m.end(Explain(cause)) }

// call makes one call to the VMM or the agent, whose failure ends the machine.
func (m *Machine) call(do func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(m.life, vm.Patience, fmt.Errorf("it did not answer for %v", vm.Patience))
	defer cancel()
	if err := do(ctx); errors.Is(err, guestlink.ErrClosed) {
		<-m.life.Done() // with what closed the session
	} else if err != nil {
		m.fail(err)
	}
	return m.Err()
}

// Err returns why the machine ended, or nil while it lives.
func (m *Machine) Err() error { return context.Cause(m.life) }

// Done is closed once the machine has ended and all that it held is free.
func (m *Machine) Done() <-chan struct{} { return m.done }

// Kill ends the machine without a commit, and waits for Done.
func (m *Machine) Kill() {
	m.end(ErrKilled)
	if disk, _ := m.TakeDisk(); disk != nil {
		disk.Release()
	}
}

// Spilled returns the bytes that were stored for the disk since the last commit.
func (m *Machine) Spilled() int64 { return m.disk.Spilled() }

// Pin keeps the VMM to some of the host's CPUs.
func (m *Machine) Pin(cpus []int) { m.vm.Pin(cpus) }

// Run is guestlink.Session.Run, whose failure ends the machine.
func (m *Machine) Run(start guestproto.Start) error {
	return m.call(func(ctx context.Context) error { return m.Link.Run(ctx, start) })
}

// SealDisk is guestlink.Session.SealDisk, whose failure ends the machine.
func (m *Machine) SealDisk() error { return m.call(m.Link.SealDisk) }

// Suspend pauses the vCPUs until Resume.
func (m *Machine) Suspend() error {
	<-m.greeted
	m.suspended = true
	return m.pause()
}

// Resume ends a suspension.
func (m *Machine) Resume() error {
	m.suspended = false
	return m.unpause()
}

func (m *Machine) pause() error {
	if !m.pausedAt.IsZero() {
		return nil
	}
	m.pausedAt = time.Now()
	m.Link.SetPaused(true)
	return m.disk.Drain(func() error { return m.call(m.vm.Pause) })
}

// maxBehind is how far pauses may leave the guest's clock behind. Setting it
// after every one would wake the agent for nothing.
const maxBehind = 200 * time.Millisecond

func (m *Machine) unpause() error {
	if m.pausedAt.IsZero() || m.suspended {
		return nil
	}
	m.Link.SetPaused(false)
	if err := m.call(m.vm.Resume); err != nil {
		return err
	}
	m.Network.Probe()
	// Unlike the monotonic clock, the wall clock counts the host's own sleep.
	m.behind += time.Since(m.pausedAt.Round(0)).Abs()
	if m.pausedAt = (time.Time{}); m.behind > maxBehind {
		m.Link.SetClock()
		m.behind = 0
	}
	return nil
}
