// Package enginetest runs the real engine on fake VMs. Only tests import it.
//
// A fake VM speaks the real guest protocol over a pipe, and stores its state in the real page
// store. Its guest is a small table of files and a tiny shell, which shell.go describes. Nothing
// here uses a socket or a process, so a test can run on the fake clock of testing/synctest.
package enginetest

import (
	"context"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// Op is a step of a fake VM that takes time, and that a test can fail.
type Op string

// The steps.
const (
	OpStart   Op = "start"   // before the vCPUs run
	OpGreet   Op = "greet"   // from then until the guest first answers
	OpCapture Op = "capture" // while the vCPUs stand still for a commit
	OpStore   Op = "store"   // from then until the commit's pages are durable
	OpRecord  Op = "record"  // after the commit was recorded
)

// Host is an vmhost.Host whose VMs are fake. It is safe for concurrent use.
type Host struct {
	mu      sync.Mutex
	hook    func(op Op, hostname string) error
	started func(hostname, line string)
	vms     []*VM
}

var fingerprint = api.Fingerprint{VMM: "fake", Version: "1", Accelerator: "none"}

// SetHook has hook called before each step of each VM. The hook may sleep, and an error from it
// fails an OpStart or an OpStore. Without a hook, each step takes a millisecond.
func (h *Host) SetHook(hook func(op Op, hostname string) error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hook = hook
}

// OnCommand has started called whenever a guest starts a command. It must not block.
func (h *Host) OnCommand(started func(hostname, line string)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started = started
}

func (h *Host) step(op Op, hostname string) error {
	h.mu.Lock()
	hook := h.hook
	h.mu.Unlock()
	if hook == nil {
		time.Sleep(time.Millisecond)
		return nil
	}
	return hook(op, hostname)
}

func (h *Host) noteCommand(hostname, line string) {
	h.mu.Lock()
	started := h.started
	h.mu.Unlock()
	if started != nil {
		started(hostname, line)
	}
}

// Start implements vmhost.Host.
func (h *Host) Start(ctx context.Context, cfg machine.Config) (vmhost.VM, error) {
	if err := h.step(OpStart, cfg.Hostname); err != nil {
		return nil, err
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	m, err := startVM(h, cfg)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.vms = append(h.vms, m)
	return m, nil
}

// CanLoad implements vmhost.Host.
func (h *Host) CanLoad(theirs api.Fingerprint) error { return vm.Compare(theirs, fingerprint) }

// Booter implements vmhost.Host.
func (h *Host) Booter(api.Shape) (vm.Info, error) { return vm.Info{Fingerprint: fingerprint}, nil }

// Live returns the VMs that have not ended, oldest first.
func (h *Host) Live() (live []*VM) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.vms {
		if m.Err() == nil {
			live = append(live, m)
		}
	}
	return live
}

// VM returns a branch's living VM, or nil. A copy that only reads a commit does not count.
func (h *Host) VM(branch string) *VM {
	for _, m := range h.Live() {
		if m.Branch() == branch {
			return m
		}
	}
	return nil
}
