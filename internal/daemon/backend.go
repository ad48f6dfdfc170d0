package daemon

import (
	"context"
	"path/filepath"

	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
)

// Backend is what runs a daemon's machines. The end-to-end tests supply one with fake VMs.
type Backend struct {
	Host   vmhost.Host
	Builds boot.Builds
	// Drivers describes the VMMs in the daemon's status. It needs at least one driver and one check.
	Drivers Drivers
}

// openBackend returns Config.Backend or, if that is nil, the VMMs of this host.
// Their guests reach the world through outside.
func (d *Daemon) openBackend(ctx context.Context, outside *network.Host) (Backend, error) {
	if d.cfg.Backend != nil {
		return *d.cfg.Backend, nil
	}
	drivers, err := d.cfg.Drivers(ctx)
	if err != nil {
		return Backend{}, err
	}
	files, err := pagefs.Mount(ctx, filepath.Join(d.cfg.Home, mountName))
	if err != nil {
		return Backend{}, err
	}
	d.onClose(files.Close)
	spares := machine.NewSpares(files, d.cfg.Spares, d.log)
	d.onClose(spares.Close)
	host := vmhost.Real(machine.Host{
		Drivers:   drivers.All,
		Files:     files,
		Spares:    spares,
		Kernels:   machine.NewKernels(),
		Network:   outside,
		HangLimit: d.cfg.HangLimit,
	})
	return Backend{Host: host, Builds: boot.BuildCache(d.cfg.Cache), Drivers: drivers}, nil
}
