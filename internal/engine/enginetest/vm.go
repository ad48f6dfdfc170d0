package enginetest

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// VM is a fake vmhost.VM. The methods that the interface lacks, such as Hang and Die, are for tests
// to inspect the VM and to inject faults.
type VM struct {
	host  *Host
	cfg   machine.Config
	link  *guestlink.Session
	guest *guest
	rules atomic.Pointer[network.Rules]

	// life ends when the VM does, and its cause says why.
	life context.Context
	end  context.CancelCauseFunc
	// greeted is closed once the guest has first answered, or the VM has ended without an answer.
	greeted chan struct{}
	// done is closed once the VM has ended and all of its goroutines have returned.
	done chan struct{}
	// finalDisk is the disk of a guest that has shut down, until TakeDisk takes it.
	finalDisk atomic.Pointer[store.Hold]
	// finalDiskErr says why that disk could not be stored. It may be read once done is closed.
	finalDiskErr error

	// No lock guards the fields below. As with machine.Machine, the VM's owner must call the methods
	// that use them from one goroutine at a time.
	shape       api.Shape
	suspended   bool
	attachments []catalog.Attachment
	// storedBytes is what the VM has added to the store since its last commit.
	storedBytes int64
}

// startVM starts a VM from a commit or, if cfg.Boot is set, from the commit's disk alone.
func startVM(h *Host, cfg machine.Config) (*VM, error) {
	var state guestState
	if err := readJSON(cfg.Store, cfg.From.Disk, &state.Disk); err != nil {
		return nil, err
	}
	var err error
	if state.Slots, err = readSlots(cfg.Store, cfg.From.Disk); err != nil {
		return nil, err
	}
	if cfg.Boot == nil {
		if err := readJSON(cfg.Store, cfg.From.Memory, &state.Memory); err != nil {
			return nil, err
		}
	}
	m := &VM{
		host:    h,
		cfg:     cfg,
		link:    guestlink.New(cfg.Link, cfg.Log, cfg.Ended),
		shape:   cfg.From.Shape,
		greeted: make(chan struct{}),
		done:    make(chan struct{}),
	}
	m.attachments = cfg.From.Attachments
	m.rules.Store(cfg.Rules)
	m.life, m.end = context.WithCancelCause(context.Background())
	m.guest = newGuest(state, cfg.Boot != nil, m.fail, func(line string) { h.noteCommand(cfg.Hostname, line) })
	m.link.SetPaused(false)
	go m.supervise()
	return m, nil
}

// supervise runs the guest and the host's end of the link until the VM ends. If the guest has shut
// down, supervise then stores its disk.
func (m *VM) supervise() {
	defer close(m.done)
	hostEnd, guestEnd := net.Pipe()
	var parts sync.WaitGroup
	parts.Go(func() { m.guest.run(m.life, guestEnd, m.cfg.Hold) })
	parts.Go(func() {
		m.fail(m.link.Serve(m.life, func(context.Context) (io.ReadWriteCloser, error) { return hostEnd, nil }))
	})
	parts.Go(func() { m.fail(m.link.Watch(m.life, func() time.Duration { return 0 })) })
	parts.Go(func() {
		defer close(m.greeted)
		_ = m.host.step(OpGreet, m.cfg.Hostname)
		// Identify fails only if the VM has ended, which Ready reports.
		_ = m.link.Identify(m.life, m.cfg.Hostname, m.cfg.Hold)
	})
	parts.Wait()
	if machine.ShutDown(m.Err()) {
		disk, err := m.StoreDisk()
		m.finalDisk.Store(disk)
		m.finalDiskErr = err
	}
}

// fail ends the VM. Only the first cause counts.
func (m *VM) fail(cause error) { m.end(machine.Explain(cause)) }

// Branch returns the id of the VM's branch, or "" for a VM that belongs to none.
func (m *VM) Branch() string {
	if m.cfg.Rules == nil {
		return ""
	}
	return m.cfg.Hostname
}

// Rules returns the egress rules that are in force, or nil for no network.
func (m *VM) Rules() *network.Rules { return m.rules.Load() }

// File returns a file as the guest has it now.
func (m *VM) File(path string) (text string, found bool) { return m.guest.file(path) }

// TrustedSets returns the size of each set of certificates that the guest was sent since its boot,
// as in "[2 3]".
func (m *VM) TrustedSets() (sizes string) {
	m.guest.change(func() { sizes = fmt.Sprint(m.guest.Memory.Trusted) })
	return sizes
}

// Hang stops the guest for good without ending the VM, like a kernel that has locked up.
func (m *VM) Hang() { m.guest.do(m.guest.hang) }

// Die ends the VM as if its VMM had been killed from outside.
func (m *VM) Die() { m.fail(errors.New("the VMM was killed")) }

// Reboot makes the guest sync its disk and ask for a restart, which ends the VM.
func (m *VM) Reboot() { m.guest.do(m.guest.reboot) }

// PowerOff makes the guest sync its disk and shut down.
func (m *VM) PowerOff() { m.guest.do(m.guest.powerOff) }

// The exported methods from here on implement vmhost.VM. machine.Machine documents each of them.

func (m *VM) Link() *guestlink.Session   { return m.link }
func (m *VM) Network() vmhost.Network    { return offline{m} }
func (m *VM) Desktop() *desktop.Desktop  { return desktop.New(offline{m}, false) }
func (m *VM) Shape() (api.Shape, int)    { return m.shape, 0 }
func (m *VM) Pin([]int)                  {}
func (m *VM) Trim(context.Context) error { return nil }
func (m *VM) Spilled() int64             { return 0 }
func (m *VM) Done() <-chan struct{}      { return m.done }
func (m *VM) Err() error                 { return context.Cause(m.life) }
func (m *VM) SealDisk() error            { return m.link.SealDisk(m.life) }

func (m *VM) Run(start guestproto.Start) error { return m.link.Run(m.life, start) }

func (m *VM) Sync(ctx context.Context) error {
	return m.link.Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpSync}})
}

func (m *VM) Grow(ctx context.Context, shape api.Shape) error {
	m.shape = shape
	return m.link.Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpGrow}})
}

func (m *VM) Ready(ctx context.Context) error {
	select {
	case <-m.greeted:
	default:
		// If the caller gives up before the guest has answered, the VM ends.
		stop := context.AfterFunc(ctx, func() { m.end(context.Cause(ctx)) })
		defer stop()
		<-m.greeted
	}
	return m.Err()
}

func (m *VM) Suspend() error {
	<-m.greeted
	m.suspended = true
	m.setPaused(true)
	return m.Err()
}

func (m *VM) Resume() error {
	m.suspended = false
	m.setPaused(false)
	return m.Err()
}

func (m *VM) setPaused(paused bool) {
	m.link.SetPaused(paused)
	m.guest.setPaused(paused)
}

func (m *VM) Kill() {
	m.end(machine.ErrKilled)
	if disk, _ := m.TakeDisk(); disk != nil {
		disk.Release()
	}
}

func (m *VM) TakeDisk() (*store.Hold, error) {
	<-m.done
	if disk := m.finalDisk.Swap(nil); disk != nil {
		return disk, nil
	}
	if m.finalDiskErr != nil {
		return nil, m.finalDiskErr
	}
	return nil, machine.ErrKilled
}

func (m *VM) Copy(keep func(machine.Commit)) error {
	return m.store(machine.CommitOptions{}, func(c machine.Commit) error {
		if err := m.Err(); err != nil {
			return err
		}
		keep(c)
		return nil
	})
}

func (m *VM) Commit(opts machine.CommitOptions, record func(machine.Commit) error) error {
	err := m.store(opts, record)
	if err == nil {
		m.storedBytes = 0
	}
	return err
}

// store captures the guest, makes its pages durable, and passes the result to record. It takes the
// steps of a real commit in the same order, so that a test can act between any two of them.
func (m *VM) store(opts machine.CommitOptions, record func(machine.Commit) error) (err error) {
	<-m.greeted
	m.setPaused(true)
	// After its last commit the VM stays paused, unless that commit has failed.
	defer func() { m.setPaused(m.suspended || opts.Last && err == nil) }()
	_ = m.host.step(OpCapture, m.cfg.Hostname)
	if err := m.Err(); err != nil {
		return err
	}
	memory, disk := m.guest.snapshot()
	link, seq, err := m.link.Capture(opts.Ends)
	if err != nil {
		return err
	}
	m.setPaused(m.suspended || opts.Last)
	if err := m.host.step(OpStore, m.cfg.Hostname); err != nil {
		return err
	}

	w := m.cfg.Store.NewWriter()
	defer w.Close()
	c := machine.Commit{OutputSeq: seq, Machine: catalog.Machine{Shape: m.shape, Fingerprint: fingerprint}}
	c.Machine.Fingerprint.Protocol = guestproto.Version
	c.Machine.Attachments = m.attachments
	if c.Machine.Memory, err = writeJSON(w, m.shape.MemoryBytes, memory); err != nil {
		return err
	}
	if c.Machine.Disk, err = disk.write(w, m.shape.DiskBytes); err != nil {
		return err
	}
	if c.Machine.Link, err = w.WriteAll(store.Volume{}, link); err != nil {
		return err
	}
	if err := w.Sync(); err != nil {
		return err
	}
	m.storedBytes += w.Stored()
	c.StoredBytes = m.storedBytes
	if err := record(c); err != nil {
		return err
	}
	_ = m.host.step(OpRecord, m.cfg.Hostname)
	return nil
}

func (m *VM) StoreDisk() (*store.Hold, error) {
	_, disk := m.guest.snapshot()
	w := m.cfg.Store.NewWriter()
	defer w.Close()
	v, err := disk.write(w, m.shape.DiskBytes)
	if err != nil {
		return nil, err
	}
	if err := w.Sync(); err != nil {
		return nil, err
	}
	return m.cfg.Store.Hold(v), nil
}

// writeJSON stores a volume of the given size. It holds the length of text in four bytes, then text,
// and then zeros.
func writeJSON(w *store.Writer, size int64, text []byte) (store.Volume, error) {
	data := append(binary.LittleEndian.AppendUint32(nil, uint32(len(text))), text...)
	// PutRun takes whole pages.
	padding := (store.PageSize - len(data)%store.PageSize) % store.PageSize
	data = append(data, make([]byte, padding)...)
	e := w.Edit(store.Volume{Size: size})
	if err := e.PutRun(0, data); err != nil {
		return store.Volume{}, err
	}
	return e.Finish()
}

// readJSON decodes what writeJSON stored. A volume of zeros leaves value as it is.
func readJSON(s *store.Store, v store.Volume, value any) error {
	var length [4]byte
	if err := s.ReadAt(v, length[:], 0); err != nil {
		return err
	}
	text := make([]byte, binary.LittleEndian.Uint32(length[:]))
	if len(text) == 0 {
		return nil
	}
	if err := s.ReadAt(v, text, int64(len(length))); err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}

// offline stands in for the network and the display, which a fake VM lacks. It only remembers the
// egress rules, so that a test can check them.
type offline struct{ vm *VM }

func (n offline) SetRules(rules *network.Rules)   { n.vm.rules.Store(rules) }
func (offline) Refusals(time.Time) []api.Refusal  { return nil }
func (offline) StartTally(string)                 {}
func (offline) TakeTally(string) []api.Connection { return nil }
func (offline) Working(context.Context) bool      { return false }

func (offline) Lookup(context.Context, string) ([]netip.Addr, error) {
	return nil, errors.ErrUnsupported
}

func (offline) DialDisplay(context.Context) (io.ReadWriteCloser, error) {
	return nil, errors.ErrUnsupported
}
