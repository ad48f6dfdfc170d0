// Package vmhost is the seam between the engine and VMs. Real returns the Host that a daemon uses,
// and package enginetest has a fake. Both pass enginetest.Contract.
package vmhost

import (
	"context"
	"net/netip"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Host starts VMs.
type Host interface {
	// Start returns a VM whose vCPUs run. ctx bounds only the start.
	Start(ctx context.Context, cfg machine.Config) (VM, error)
	// CanLoad returns an *api.Error if this host cannot load a commit's memory.
	CanLoad(api.Fingerprint) error
	// Booter describes the driver that would boot a machine of the given shape.
	Booter(api.Shape) (vm.Info, error)
}

// VM is one running or suspended machine. machine.Machine documents each method.
type VM interface {
	Link() *guestlink.Session
	Network() Network
	Desktop() *desktop.Desktop

	Ready(context.Context) error
	Suspend() error
	Resume() error
	Shape() (shape api.Shape, timesGrown int)
	Grow(context.Context, api.Shape) error
	Pin(cpus []int)

	Graft(slot int, content store.Volume) error
	StoreSlot(ctx context.Context, slot int) (*store.Hold, error)
	Attachments() []catalog.Attachment
	SetAttachments([]catalog.Attachment)

	Run(guestproto.Start) error
	Sync(context.Context) error
	SealDisk() error

	Commit(opts machine.CommitOptions, record func(machine.Commit) error) error
	Copy(keep func(machine.Commit)) error
	Trim(context.Context) error
	Spilled() int64
	StoreDisk() (*store.Hold, error)

	Kill()
	Done() <-chan struct{}
	Err() error
	TakeDisk() (*store.Hold, error)
}

// Network is a VM's way out. network.Stack documents each method.
type Network interface {
	SetRules(*network.Rules)
	Lookup(ctx context.Context, name string) ([]netip.Addr, error)
	Refusals(after time.Time) []api.Refusal
	StartTally(command string)
	TakeTally(command string) []api.Connection
}

// Real returns the Host whose VMs are VMM processes.
func Real(h machine.Host) Host { return realHost{h} }

type realHost struct{ machine.Host }

func (h realHost) Start(ctx context.Context, cfg machine.Config) (VM, error) {
	m, err := h.Host.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return realVM{m}, nil
}

func (h realHost) Booter(shape api.Shape) (vm.Info, error) {
	driver, err := h.Host.Booter(shape)
	if err != nil {
		return vm.Info{}, err
	}
	return driver.Info(), nil
}

type realVM struct{ *machine.Machine }

func (m realVM) Link() *guestlink.Session  { return m.Machine.Link }
func (m realVM) Network() Network          { return m.Machine.Network }
func (m realVM) Desktop() *desktop.Desktop { return m.Machine.Desktop }
