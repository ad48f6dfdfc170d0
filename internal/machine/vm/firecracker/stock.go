package firecracker

import (
	"context"
	"path/filepath"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// stock implements vm.Stock, by full snapshots.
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
	s := &stock{m, filepath.Join(spec.Snapshot, devicesFile), filepath.Join(spec.Snapshot, jail.Memory)}
	if spec.Boot != nil {
		// A full snapshot would write out the room for more memory too.
		spec.Shape.MaxMemoryBytes = spec.Shape.MemoryBytes
		err = m.boot(ctx, spec.Boot, spec.Shape, spec.Disk)
	} else {
		err = m.load(ctx, s.devicesPath, s.memoryPath)
	}
	if err != nil {
		m.Kill()
		return nil, err
	}
	return s, nil
}

func (s *stock) Pause(ctx context.Context) error {
	s.link.cut()
	return s.setState(ctx, "Paused")
}

func (s *stock) Save(ctx context.Context) error {
	return s.save(ctx, "Full", s.devicesPath, s.memoryPath)
}
