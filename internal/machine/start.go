package machine

import (
	"cmp"
	"context"
	"fmt"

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

// Start boots or loads a machine, and returns once its vCPUs run. The guest may not be ready yet,
// which Ready waits for. ctx bounds only the start.
func (h Host) Start(ctx context.Context, cfg Config) (*Machine, error) {
	start, err := h.prepare(cfg)
	if err != nil {
		return nil, err
	}
	hold, err := h.planHold(ctx, start.driver, cfg)
	if err != nil {
		return nil, err
	}
	m := &Machine{
		Link:       guestlink.New(cfg.Link, cfg.Log, cfg.Ended),
		store:      cfg.Store,
		driver:     start.driver,
		info:       start.driver.Info(),
		hold:       hold,
		diskOnly:   cfg.From.Shape.GPU,
		identified: make(chan struct{}),
		done:       make(chan struct{}),
		last:       start.from,
	}
	m.Link.HangLimit = cmp.Or(h.HangLimit, guestlink.DefaultHangLimit)
	emulated := m.info.Fingerprint.Accelerator == api.AcceleratorEmulation
	m.Desktop = desktop.New(desktopGuest{m, cfg.From.Shape.VCPU}, emulated)
	m.ctx, m.end = context.WithCancelCause(context.Background())
	stop := m.endWith(ctx)
	defer stop()

	spec := vm.Spec{Shape: cfg.From.Shape, Added: cfg.From.Added, Boot: cfg.Boot, GPU: cfg.GPU, Devices: start.devices}
	err = m.call(func(ctx context.Context) error { return m.launch(ctx, h, spec, cfg.Link.Link.Key) })
	if m.vm != nil {
		m.Network = h.Network.Attach(m.vm.Card(), start.connections, cfg.Rules)
		m.Network.ResetLostConnections()
		for _, c := range cfg.Link.Commands {
			m.Network.StartTally(c.ID)
		}
	}
	m.Link.SetPaused(false)
	// supervise runs even after a failure, since it is what frees the machine's resources.
	go m.supervise(cfg.Hostname, cfg.Hold)
	if err != nil {
		<-m.done
		return nil, err
	}
	return m, nil
}

// startingPoint is the driver for a machine, and the state that the machine starts in.
type startingPoint struct {
	driver vm.Driver
	from   catalog.Machine
	// devices and connections are empty for a boot.
	devices     []byte
	connections network.State
}

func (h Host) prepare(cfg Config) (startingPoint, error) {
	if cfg.Boot != nil {
		return h.prepareBoot(cfg.From)
	}
	return h.prepareLoad(cfg.Store, cfg.From)
}

// prepareBoot chooses a driver, and gives the machine empty memory and this release's agent.
func (h Host) prepareBoot(from catalog.Machine) (startingPoint, error) {
	driver, err := h.Booter(from.Shape)
	if err != nil {
		return startingPoint{}, err
	}
	from.Fingerprint.Protocol = guestproto.Version
	if !from.Shape.GPU {
		from.Memory = store.Volume{Size: driver.MemorySize(from.Shape)}
	}
	return startingPoint{driver: driver, from: from}, nil
}

// prepareLoad chooses a driver for a commit, and reads the state of its devices and its network.
func (h Host) prepareLoad(s *store.Store, from catalog.Machine) (startingPoint, error) {
	driver, err := h.driverFor(from.Fingerprint)
	if err != nil {
		return startingPoint{}, err
	}
	devices, err := s.ReadAll(from.Devices)
	if err != nil {
		return startingPoint{}, err
	}
	encoded, err := s.ReadAll(from.Network)
	if err != nil {
		return startingPoint{}, err
	}
	connections, err := network.ParseState(encoded)
	if err != nil {
		return startingPoint{}, err
	}
	return startingPoint{driver: driver, from: from, devices: devices, connections: connections}, nil
}

// launch opens the machine's files, and gives them to a spare VMM or a new one. It sets m.files and
// m.disk even if it fails. boot identifies the boot that the machine descends from, as in lineage.
func (m *Machine) launch(ctx context.Context, h Host, spec vm.Spec, boot uint64) (err error) {
	spec.Files = m.openMemoryFiles(h.Files)
	if spec.Boot == nil {
		// Prefetching starts only after the load, which it would slow down.
		startPrefetch := h.Files.Prefetch(m.files[0], m.store, boot)
		defer startPrefetch()
		if spare := h.Spares.take(m.driver, m.last); spare != nil {
			return m.loadIntoSpare(ctx, spare, spec)
		}
	}
	m.disk = h.Files.Disk(m.store, m.last.Disk, m.fail)
	spec.Files.Disk = m.disk.Name()
	m.vm, err = m.driver.Start(ctx, spec)
	return err
}

// openMemoryFiles opens the file of the machine's memory, as m.files[0], and a file for each part
// that was added after the boot. It returns their names for the driver.
func (m *Machine) openMemoryFiles(fs *pagefs.FS) vm.Files {
	memory := m.openMemory(fs)
	m.files = []*pagefs.File{memory}
	names := vm.Files{Dir: fs.Dir(), Namespace: fs.Namespace(), Memory: memory.Name()}
	offset, _ := vm.MemoryLayout(m.last.Shape, m.last.Added)
	for i, size := range m.last.Added {
		prefix := fmt.Sprintf("memory%d-", i+1)
		part := fs.MemoryPart(m.store, m.last.Memory, prefix, offset, size, m.fail)
		m.files = append(m.files, part)
		names.Added = append(names.Added, part.Name())
		offset += size
	}
	return names
}

// loadIntoSpare takes over a spare VMM with its folder and its disk, and loads the machine into it.
func (m *Machine) loadIntoSpare(ctx context.Context, spare *spare, spec vm.Spec) (err error) {
	for _, file := range m.files {
		spare.folder.Show(file)
	}
	m.files = append(m.files, spare.folder)
	spec.Files.Late = spare.folder.Name()
	m.disk = spare.disk
	m.disk.Bind(m.store, m.last.Disk, m.fail)
	m.vm, err = spare.Load(ctx, spec)
	return err
}
