package firecracker

import (
	"context"
	"path/filepath"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// stock implements vm.Stock with Firecracker's full snapshots.
type stock struct {
	*machine
	devicesPath, memoryPath string
}

// StartStock implements vm.Driver.
func (d *Driver) StartStock(ctx context.Context, spec vm.StockSpec) (vm.Stock, error) {
	m, err := d.launch(ctx, jail.Unconfined, d.jailSpec())
	if err != nil {
		return nil, err
	}
	s := &stock{
		machine:     m,
		devicesPath: filepath.Join(spec.Snapshot, devicesFile),
		memoryPath:  filepath.Join(spec.Snapshot, jail.Memory),
	}
	if spec.Boot != nil {
		// The guest gets no range for pluggable memory, which a full snapshot would write out too.
		spec.Shape.MaxMemoryBytes = spec.Shape.MemoryBytes
		err = m.boot(ctx, spec.Boot, spec.Shape, spec.Disk)
	} else {
		err = m.loadSnapshot(ctx, s.devicesPath, s.memoryPath)
	}
	if err != nil {
		m.Kill()
		return nil, err
	}
	return s, nil
}

// Pause implements vm.Stock. Unlike machine.Pause, it takes no snapshot.
func (s *stock) Pause(ctx context.Context) error {
	s.link.pause()
	return s.setState(ctx, "Paused")
}

// Save implements vm.Stock.
func (s *stock) Save(ctx context.Context) error {
	return s.saveSnapshot(ctx, "Full", s.devicesPath, s.memoryPath)
}
