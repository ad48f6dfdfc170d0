// Package vm defines what Ramet needs from a virtual machine monitor (VMM). A driver runs VMs on
// files, and knows nothing of commits or the store.
//
// Start with the interfaces Driver and VM. The packages qemu and firecracker implement them, and
// both start their VMM through the package jail. The tests in e2e/contract say what every driver
// must do.
package vm

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// PageSize is the size in bytes of the pages that an Extent counts.
const PageSize = 4096

// Timeout is the time limit for starting a VMM and for each call to it. It only catches a VMM that
// hangs, so it must be far beyond what the slowest host needs.
const Timeout = 10 * time.Minute

// Memory is added in multiples of MemoryStep, at most MemorySlots times.
const (
	MemoryStep  = 128 << 20
	MemorySlots = 16
)

// MemoryLayout returns how much memory a machine booted with, and the size of the range into which more can
// be plugged, which is a multiple of MemoryStep. added holds the sizes of the parts that were
// plugged in since the boot.
func MemoryLayout(shape api.Shape, added []int64) (booted, room int64) {
	booted = shape.MemoryBytes
	for _, size := range added {
		booted -= size
	}
	room = shape.MaxMemoryBytes - booted
	padding := -room & (MemoryStep - 1)
	return booted, room + padding
}

// VM.Err returns one of these errors after the guest has shut down in an orderly way.
var (
	ErrRebooted   = errors.New("the guest rebooted")
	ErrPoweredOff = errors.New("the guest powered off")
)

// CrashError is what VM.Err returns after the guest's kernel or agent has failed.
type CrashError string

func (e CrashError) Error() string { return string(e) }

// RefusedError is a VMM's own answer to a request that it would not carry out. Unlike a broken
// connection, it shows that the VMM is still alive.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// IsRefused reports whether err is or wraps a RefusedError.
func IsRefused(err error) bool { return errors.As(err, new(RefusedError)) }

// Driver starts VMs of one VMM. It is safe for concurrent use.
type Driver interface {
	Info() Info
	// CanLoad returns an error with api.CodeIncompatibleCommit if this host
	// cannot load a snapshot that was taken under the given fingerprint.
	CanLoad(api.Fingerprint) error
	// MemorySize returns the size of the memory file for a Spec with this Shape and Added.
	MemorySize(shape api.Shape, added ...int64) int64
	// LowMemory returns how much of the memory that a guest boots with lies below 4 GiB.
	LowMemory(booted int64) int64
	// Start returns a running VM, which dies with this process. ctx bounds only
	// the start.
	Start(ctx context.Context, spec Spec) (VM, error)
	// StartAhead starts a VMM that waits for a snapshot to load. spec has neither Boot nor Devices,
	// and spec.Files has Late in place of Memory and Added.
	StartAhead(ctx context.Context, spec Spec) (Spare, error)
	// StartStock starts a VM without Ramet's files, as the benchmark's baseline.
	StartStock(ctx context.Context, spec StockSpec) (Stock, error)
}

// Spare is a VMM that was started ahead of need, and has not had a guest yet.
type Spare interface {
	// Load loads a snapshot and returns the running VM, as Driver.Start would. The caller must
	// first put the memory files in the spare's Late folder, and the snapshot's content on its
	// disk. If Load fails, it kills the VMM.
	Load(ctx context.Context, spec Spec) (VM, error)
	// Err says why the VMM ended. It is nil while the VMM runs.
	Err() error
	// Kill ends the VMM and waits for it.
	Kill()
}

// Info describes a driver on this host.
type Info struct {
	// Fingerprint leaves Protocol unset, because the protocol depends on the agent and not on the VMM.
	Fingerprint api.Fingerprint
	Tracking    Tracking
	// SupportsNested is true if the driver can run a shape with nested virtualization.
	SupportsNested bool
	// SupportsGPU is true if the driver can pass a GPU through to a guest.
	SupportsGPU bool
	// Modules are the modules that a guest's kernel needs for the VMM's devices.
	Modules []string
	// Checks report what the driver found on this host, and what is slower or weaker here.
	Checks []api.Check
}

// Tracking says which pages a driver reports as dirty.
type Tracking int

const (
	// SinceStart reports every page that was written since the VM started.
	SinceStart Tracking = iota
	// SinceSnapshot reports only the pages written since the last Snapshot or TakeDirty.
	SinceSnapshot
	// Copied reports the pages written since the last call of VM.Stored. The VMM copies them during
	// the pause, and ReadMemory returns them as they were then.
	Copied
)

// Spec is a VM to start. It has either Boot or Devices.
type Spec struct {
	Shape api.Shape
	// Added holds the sizes of the parts of the shape's memory that were plugged in after the boot,
	// in order.
	Added []int64
	Files Files

	// Boot is the kernel to boot, or nil to load a snapshot.
	Boot *Boot
	// Devices comes from a Snapshot. Files must hold that snapshot's memory and disk.
	Devices []byte
	// GPU is set only with Boot, for a shape that has a GPU. Such a VM's memory is not a file, and
	// its Snapshot, Written, TakeDirty and ReadMemory must not be called.
	GPU GPU
}

// PCIDevices is the sysfs folder that has an entry for each of the host's PCI devices.
const PCIDevices = "/sys/bus/pci/devices"

// GPU is one IOMMU group of the host, which VFIO holds.
type GPU struct {
	// Group is the number of the IOMMU group.
	Group string
	// Devices are the PCI addresses of the group's devices, in order.
	Devices []string
}

// Node returns the group's device file.
func (g GPU) Node() string { return "/dev/vfio/" + g.Group }

// Files is a VM's memory and disk. They may be on a FUSE mount that this process serves, and then
// only other processes may open them: a process that is killed while it waits on its own mount can
// never end.
type Files struct {
	// Dir is the folder to which the names below are relative.
	Dir *os.File
	// Namespace is the mount namespace in which Dir is mounted, or nil if the mount is detached.
	// With a namespace, any uid may use the files.
	Namespace *os.File
	// Memory names the guest's RAM regions, end to end. It is mapped privately,
	// never written, and may be shared with other VMs.
	Memory string
	// Added names a separate file for each part of Spec.Added, for a VMM that can map a file only
	// from its start.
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
	// Devices is the state of the vCPUs and devices. It is not encrypted, so it must not be written
	// to a disk.
	Devices []byte
	// Dirty covers every page written since Start, or since the last Snapshot or TakeDirty, in
	// ascending order. The driver need not report these pages again, so the caller must remember
	// them until they are stored.
	Dirty []Extent
}

// VM is one VMM process.
//
// The caller must serialize two groups of methods: Snapshot, Written, TakeDirty, Stored and Grow;
// and Pause, Resume, Snapshot and Grow. After any of them fails, the caller can only Kill the VM.
type VM interface {
	// Pause stops the vCPUs and finishes all disk I/O. Until Resume, nothing
	// changes the guest's memory or disk.
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	// Snapshot returns the state of the devices and the dirty pages. The VM must be paused.
	Snapshot(ctx context.Context) (Snapshot, error)
	// Written estimates how many pages were written since the last Snapshot or TakeDirty.
	Written() int64
	// TakeDirty returns and resets the set of dirty pages, as Snapshot does, but the VM may be
	// running. The driver's Tracking must be SinceSnapshot.
	TakeDirty() ([]Extent, error)
	// ReadMemory fills buf with dirty pages, end to end. If the VM is running, a
	// page that changes meanwhile is dirty in the next Snapshot.
	ReadMemory(buf []byte, extents []Extent) error
	// Stored tells the driver that the pages of all snapshots so far will not be read again.
	Stored() error
	// Grow offers a running guest a larger shape. The disk file must already have the new size.
	Grow(ctx context.Context, shape api.Shape) error
	// Pin restricts the VMM to the given CPUs of the host.
	Pin(cpus []int)
	// Starved returns how long the VMM has waited for a CPU since the last call. Only one goroutine
	// may call it.
	Starved() time.Duration
	// Card returns the host's end of the guest's network card, or nil if the guest has none. Each
	// read and write is one Ethernet frame. Kill closes the file.
	Card() *os.File
	// Dial opens a byte stream to the agent. The previous stream must be closed first. The new
	// stream may start with bytes left from an earlier stream, and may fail at any snapshot.
	Dial(ctx context.Context) (io.ReadWriteCloser, error)
	// Done is closed once the process has ended, and Err then says why.
	Done() <-chan struct{}
	Err() error
	// Kill ends the process, waits for that, and frees all that the VM holds.
	// It may be called at any time, and more than once.
	Kill()
}
