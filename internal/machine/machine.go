// Package machine runs one live VM, and commits it. A Machine owns the VM's files, its network, its
// link to the guest, and the record of the pages written since its last commit. It knows nothing of
// branches.
//
// Start at Machine, in machine.go. start.go boots or loads a machine, commit.go stores one, and
// ending.go explains why one ended.
package machine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Config describes a machine to start.
type Config struct {
	Store *store.Store
	// From is the commit to load. It must be durable, and stay safe from collection while the
	// machine lives. If Boot is set, From has only a shape and a disk.
	From catalog.Machine
	// Boot is the kernel to boot, or nil to continue from the memory in From.
	Boot *vm.Boot
	// GPU is the device for a shape that has one. Such a machine always boots.
	GPU vm.GPU
	// Link is the state stored in From, or guestlink.NewState for a boot.
	Link     guestlink.State
	Hostname string
	// Hold keeps the guest's programs from running, so that only the agent does.
	Hold bool
	// Rules say what the guest may reach. If they are nil, it has no network.
	Rules *network.Rules
	// Log and Ended are passed to guestlink.New.
	Log   guestlink.Log
	Ended func()
}

// Machine is a running or suspended VM. Only one goroutine at a time may call Suspend, Resume,
// Grow, Shape, Graft, Attachments, SetAttachments, Trim, Copy and Commit. The other methods are safe
// for concurrent use.
type Machine struct {
	Link    *guestlink.Session
	Network *network.Stack
	Desktop *desktop.Desktop

	// These fields do not change after Start.
	store  *store.Store
	driver vm.Driver
	info   vm.Info
	vm     vm.VM
	disk   *pagefs.Disk
	// files are the machine's other files: its memory, and the folder of the spare VMM that it
	// took.
	files []*pagefs.File
	hold  freezePlan
	// diskOnly says that commits store only the disk. That is so with a GPU, whose state cannot be
	// saved, and without which the memory is useless.
	diskOnly bool

	// ctx ends when the machine does, with the reason as its cause. end ends it.
	ctx context.Context
	end context.CancelCauseFunc
	// identified is closed once the agent has answered Identify, or the machine has ended.
	identified chan struct{}
	// done is closed once the machine has ended and all its resources are free.
	done chan struct{}
	// finalDisk holds the disk of a guest that shut down, until TakeDisk takes it. finalDiskErr is
	// why that disk could not be stored. Both are set before done is closed.
	finalDisk    atomic.Pointer[store.Hold]
	finalDiskErr error

	// storing is held while the machine's pages are being stored, and to change the next four
	// fields. It is taken before a cut of the disk.
	storing sync.Mutex
	// last is the last commit, or what the machine started from, but with the present shape
	// and attachments.
	last        catalog.Machine
	storedAhead storedAhead
	// dirty has the pages that differ from the newest stored memory, and that the VM will not
	// report again.
	dirty []vm.Extent
	// aheadInterval is the least time between two attempts to store ahead.
	aheadInterval time.Duration

	// The remaining fields belong to the goroutine that may call Suspend and Commit.

	// suspended says that the vCPUs are to stay paused after a commit.
	suspended bool
	// pausedAt is when the vCPUs were paused, or zero while they run.
	pausedAt time.Time
	// clockLag is how long the guest's clock has stood still since it was last set.
	clockLag time.Duration
}

// Ready waits until the guest has its time, its randomness and its name. No command may be sent
// before that. If ctx ends first, Ready ends the machine.
func (m *Machine) Ready(ctx context.Context) error {
	select {
	case <-m.identified:
	default:
		stop := m.endWith(ctx)
		defer stop()
		<-m.identified
	}
	return m.Err()
}

// endWith ends the machine if ctx ends before stop is called.
func (m *Machine) endWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { m.end(context.Cause(ctx)) })
}

// supervise runs the machine's background work for as long as the machine lives. It then frees all
// the machine's resources, and closes done.
func (m *Machine) supervise(hostname string, hold bool) {
	defer close(m.done)
	for _, file := range m.files {
		defer file.Close()
	}
	defer m.disk.Close()
	if m.vm == nil {
		// The VMM failed to start.
		return
	}
	var workers sync.WaitGroup
	if m.info.Tracking == vm.SinceSnapshot && !m.diskOnly {
		workers.Go(m.storeAheadWhileBusy)
	}
	workers.Go(func() { m.fail(m.Link.Serve(m.ctx, m.vm.Dial)) })
	workers.Go(func() { m.fail(m.Link.Watch(m.ctx, m.withheld)) })
	workers.Go(func() { m.identify(hostname, hold) })
	select {
	case <-m.vm.Done():
		m.fail(m.vm.Err())
	case <-m.ctx.Done():
	}

	m.disk.Abandon()
	m.vm.Kill()
	m.Network.Close()
	workers.Wait()
	m.storing.Lock()
	m.storedAhead.drop()
	m.storing.Unlock()
	if ShutDown(m.Err()) {
		m.keepDisk()
	}
}

// identify prepares the guest for its first command, and then closes identified. A failure ends the
// machine, so Ready reports it.
func (m *Machine) identify(hostname string, hold bool) {
	defer close(m.identified)
	_ = m.call(func(ctx context.Context) error { return m.Link.Identify(ctx, hostname, hold) })
	_ = m.call(m.awaitSystemCalls)
}

// withheld returns how long the host has kept the guest from running since the last call. A guest
// whose writes are waiting for the store is excused entirely.
func (m *Machine) withheld() time.Duration {
	if m.disk.Stalled() {
		return vm.Timeout
	}
	return m.vm.Starved()
}

// fail ends the machine for the given cause, unless it has ended already. It does not wait.
func (m *Machine) fail(cause error) { m.end(Explain(cause)) }

// call makes one call to the VMM or the agent, within vm.Timeout. If the call fails, the machine
// ends. call returns Err, so its result is nil only if the machine still lives.
func (m *Machine) call(do func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(m.ctx, vm.Timeout, fmt.Errorf("it did not answer for %v", vm.Timeout))
	defer cancel()
	switch err := do(ctx); {
	case errors.Is(err, guestlink.ErrClosed):
		// Whatever closed the session is about to end the machine, and is the better explanation.
		<-m.ctx.Done()
	case err != nil:
		m.fail(err)
	}
	return m.Err()
}

// Err returns why the machine ended, or nil while it lives.
func (m *Machine) Err() error { return context.Cause(m.ctx) }

// Done returns a channel that is closed once the machine has ended and all its resources are free.
func (m *Machine) Done() <-chan struct{} { return m.done }

// Kill ends the machine without a commit, and waits for Done.
func (m *Machine) Kill() {
	m.end(ErrKilled)
	if disk, _ := m.TakeDisk(); disk != nil {
		disk.Release()
	}
}

// Spilled returns the bytes of the disk's writes that have been moved to the store since the last
// commit.
func (m *Machine) Spilled() int64 { return m.disk.Spilled() }

// Pin restricts the VMM to the given CPUs of the host.
func (m *Machine) Pin(cpus []int) { m.vm.Pin(cpus) }

// Run runs one of Ramet's own commands, as guestlink.Session.Run does. A failure ends the machine.
func (m *Machine) Run(start guestproto.Start) error {
	return m.call(func(ctx context.Context) error { return m.Link.Run(ctx, start) })
}

// SealDisk flushes and freezes the guest's disk, as guestlink.Session.SealDisk does. A failure ends
// the machine.
func (m *Machine) SealDisk() error { return m.call(m.Link.SealDisk) }

// Suspend pauses the vCPUs until Resume.
func (m *Machine) Suspend() error {
	<-m.identified
	m.suspended = true
	return m.pause()
}

// Resume lets the vCPUs of a suspended machine run again.
func (m *Machine) Resume() error {
	m.suspended = false
	return m.unpause()
}

// pause stops the vCPUs and waits for the disk's writes that are under way. It does nothing if they
// are paused already.
func (m *Machine) pause() error {
	if !m.pausedAt.IsZero() {
		return nil
	}
	m.pausedAt = time.Now()
	m.Link.SetPaused(true)
	return m.disk.Drain(func() error { return m.call(m.vm.Pause) })
}

// maxClockLag is how far pauses may leave the guest's clock behind. Setting the clock after every
// pause would wake the agent for nothing.
const maxClockLag = 200 * time.Millisecond

// unpause lets the vCPUs run again. It does nothing if they are running, or if the machine is
// suspended.
func (m *Machine) unpause() error {
	if m.pausedAt.IsZero() || m.suspended {
		return nil
	}
	m.Link.SetPaused(false)
	if err := m.call(m.vm.Resume); err != nil {
		return err
	}
	m.Network.ResetLostConnections()
	// Round(0) selects the wall clock. Unlike the monotonic clock, it counts the time that the host
	// itself slept.
	m.clockLag += time.Since(m.pausedAt.Round(0)).Abs()
	m.pausedAt = time.Time{}
	if m.clockLag > maxClockLag {
		m.Link.SetClock()
		m.clockLag = 0
	}
	return nil
}
