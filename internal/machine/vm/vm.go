// Package vm is what Ramet needs from a virtual machine monitor. A driver runs
// VMs on files, and knows nothing of commits or the store.
package vm

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// PageSize is the unit of an Extent.
const PageSize = 4096

// Patience bounds a start and each call to a VMM. It is there for one that hangs,
// and must be far beyond what the slowest host needs.
const Patience = 10 * time.Minute

// Memory is added in multiples of MemoryStep, at most MemorySlots times.
const (
	MemoryStep  = 128 << 20
	MemorySlots = 16
)

// Room returns the memory that a machine booted with, and how much may be added to that.
func Room(shape api.Shape, added []int64) (booted, room int64) {
	booted = shape.MemoryBytes
	for _, size := range added {
		booted -= size
	}
	room = shape.MaxMemoryBytes - booted
	return booted, room + -room&(MemoryStep-1)
}

// A VM ends with one of these when its guest shuts down in an orderly way.
var (
	ErrRebooted   = errors.New("the guest rebooted")
	ErrPoweredOff = errors.New("the guest powered off")
)

// CrashError is why a VM ends whose guest's kernel or agent fails.
type CrashError string

func (e CrashError) Error() string { return string(e) }

// Driver starts VMs of one VMM. It is safe for concurrent use.
type Driver interface {
	Info() Info
	// CanLoad returns an error with api.CodeIncompatibleCommit if this host
	// cannot load a snapshot that was taken under the given fingerprint.
	CanLoad(api.Fingerprint) error
	// MemorySize is the size of the memory file for a shape, as in a Spec.
	MemorySize(shape api.Shape, added ...int64) int64
	// LowMemory is how much of the memory that a guest boots with lies below 4 GiB.
	LowMemory(booted int64) int64
	// Start returns a running VM, which dies with this process. ctx bounds only
	// the start.
	Start(ctx context.Context, spec Spec) (VM, error)
	// StartAhead returns a VMM that waits for a snapshot. Its spec has no Boot or
	// Devices, and its Files have Late in place of Memory and Added.
	StartAhead(ctx context.Context, spec Spec) (Spare, error)
	// StartStock is Start for the benchmark's baseline.
	StartStock(ctx context.Context, spec StockSpec) (Stock, error)
}

// Spare is a VMM that has done all that it can without a snapshot.
type Spare interface {
	// Load is Driver.Start. The memory files are in the spare's Late folder by now,
	// and its disk has the snapshot's content. If that fails, it kills the VMM.
	Load(ctx context.Context, spec Spec) (VM, error)
	Err() error
	Kill()
}

// Info describes a driver on this host.
type Info struct {
	Fingerprint api.Fingerprint // without Protocol, which is the agent's
	Tracking    Tracking
	Nests       bool        // it can run a shape that is Nested
	Passes      bool        // it can run a shape with a GPU
	Modules     []string    // those that a guest's kernel needs for the VMM's devices
	Checks      []api.Check // what the driver found, and what is slower or weaker
}

// Tracking is how a driver finds a VM's written pages.
type Tracking int

const (
	// SinceStart names all that were written since Start.
	SinceStart Tracking = iota
	// SinceSnapshot names only those written since the last Snapshot.
	SinceSnapshot
	// Copied names those written since Stored. The VMM copies them in the pause,
	// and ReadMemory gives them as they were then.
	Copied
)

// Spec is a VM to start. It has either Boot or Devices.
type Spec struct {
	Shape api.Shape
	Added []int64 // the parts of the shape's memory that came after the boot, in order
	Files Files

	Boot    *Boot
	Devices []byte // from a Snapshot, whose memory and disk are the files' content
	// GPU goes with Boot and a shape that has one. Such a VM's memory is no file,
	// and it has no Snapshot, Written, TakeDirty or ReadMemory.
	GPU GPU
}

// PCIDevices is where the host's kernel has a folder for each.
const PCIDevices = "/sys/bus/pci/devices"

// GPU is one IOMMU group of the host, which VFIO holds.
type GPU struct {
	Group   string   // its number
	Devices []string // their PCI addresses, in order
}

// Node returns the group's device file.
func (g GPU) Node() string { return "/dev/vfio/" + g.Group }

// Files is a VM's memory and disk. They may be on a FUSE mount that this process
// serves, so only another may look at them.
type Files struct {
	Dir *os.File
	// Namespace is the mount namespace in which Dir is mounted, if there is one.
	// Any uid may then use the files.
	Namespace *os.File
	// Memory names the guest's RAM regions, end to end. It is mapped privately,
	// never written, and may be shared with other VMs.
	Memory string
	// Added names each of Spec.Added by itself, for a VMM that maps files only from their start.
	Added []string
	// Disk names a raw disk, to be used through the page cache, with no sync.
	Disk string
	// Late names a folder, in which the memory files of a Spare appear.
	Late string
}

// Extent is a run of pages in Files.Memory.
type Extent struct{ First, Count int64 }

// Snapshot is what a paused VM holds beside its memory and disk.
type Snapshot struct {
	Devices []byte // plaintext, which must not reach a disk
	// Dirty covers every page written since Start or the last Snapshot, in
	// order. Those pages may not be named again, so the caller must remember them
	// until they are stored.
	Dirty []Extent
}

// VM is one VMM process. Snapshot, Written, TakeDirty, Stored and Grow are for one goroutine
// at a time, as are Pause, Resume, Snapshot and Grow. After any of them fails, the VM is good only for Kill.
type VM interface {
	// Pause stops the vCPUs and finishes all disk I/O. Until Resume, nothing
	// changes the guest's memory or disk.
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	// Snapshot needs the VM to be paused.
	Snapshot(ctx context.Context) (Snapshot, error)
	// Written estimates how many pages were written since the last Snapshot or TakeDirty.
	Written() int64
	// TakeDirty is Snapshot.Dirty for a VM that may be running, whose Tracking is SinceSnapshot.
	TakeDirty() ([]Extent, error)
	// ReadMemory fills buf with dirty pages, end to end. If the VM is running, a
	// page that changes meanwhile is dirty in the next Snapshot.
	ReadMemory(buf []byte, extents []Extent) error
	// Stored says that the pages of all snapshots so far will not be read again.
	Stored() error
	// Grow offers a running guest a larger shape. Its disk file has the new size.
	Grow(ctx context.Context, shape api.Shape) error
	// Pin keeps the VMM to some of the host's CPUs.
	Pin(cpus []int)
	// Starved returns how long the VMM has waited for a CPU since the last call. It is for one goroutine.
	Starved() time.Duration
	// Card returns the far side of the guest's network card, or nil if it has none.
	// Each read and write is one Ethernet frame. Kill closes it.
	Card() *os.File
	// Dial opens a byte stream to the agent, once the one before is closed. It
	// may start with bytes from an earlier stream, and fail at any snapshot.
	Dial(ctx context.Context) (io.ReadWriteCloser, error)
	// Done is closed once the process has ended, and Err then says why.
	Done() <-chan struct{}
	Err() error
	// Kill ends the process, waits for that, and frees all that the VM holds.
	// It may be called at any time, and more than once.
	Kill()
}
