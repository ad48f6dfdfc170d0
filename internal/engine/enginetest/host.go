// Package enginetest runs the real engine on fake VMs. Only tests import it.
//
// A fake VM speaks the real guest protocol over a pipe, and stores its state in the real page
// store. Its guest is a small table of files and a tiny shell, which shell.go describes. Nothing
// here uses a socket or a process, so a test can run on the fake clock of testing/synctest.
//
// Start with Run and Rig in rig.go, which are all that most tests need. Host and VM inject faults, and
// Contract checks that the fake behaves as real VMs do.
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

const (
	// OpStart is the time before the vCPUs first run.
	OpStart Op = "start"
	// OpGreet is the time from the start of the vCPUs until the guest first answers.
	OpGreet Op = "greet"
	// OpCapture is the time for which a commit pauses the vCPUs.
	OpCapture Op = "capture"
	// OpStore is the time from the end of the capture until the commit's pages are durable.
	OpStore Op = "store"
	// OpRecord is the time between the recording of a commit and the return of VM.Commit.
	OpRecord Op = "record"
)

// Host is a vmhost.Host whose VMs are fake. Its zero value is ready, and it is safe for concurrent use.
type Host struct {
	// mu guards all fields. Neither callback is called under it.
	mu        sync.Mutex
	hook      func(op Op, hostname string) error
	onCommand func(hostname, line string)
	// vms has every VM that was started, oldest first, including those that have ended.
	vms []*VM
}

var fingerprint = api.Fingerprint{VMM: "fake", Version: "1", Accelerator: "none"}

// SetHook sets the function that is called at each Op of each VM. The hook may sleep to make the
// step take time. Its error fails an OpStart or an OpStore, and is ignored for the other steps. With
// a nil hook, each step takes a millisecond.
func (h *Host) SetHook(hook func(op Op, hostname string) error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hook = hook
}

// OnCommand sets the function that is called whenever a guest starts a command. The guest stands
// still during the call, so the function must not block.
func (h *Host) OnCommand(started func(hostname, line string)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.onCommand = started
}

// step lets the hook delay or fail one step of a VM.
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
	started := h.onCommand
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
