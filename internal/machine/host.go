package machine

import (
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// Host is what the machines of one daemon share.
type Host struct {
	// The first of Drivers boots machines. A commit runs on whichever can load it.
	Drivers []vm.Driver
	Files   *pagefs.FS
	Network *network.Host
	Spares  *Spares
	Kernels *Kernels
	// HangLimit, unless it is zero, replaces guestlink.DefaultHangLimit.
	HangLimit time.Duration
}

// Booter returns the driver that boots machines of a shape.
func (h Host) Booter(shape api.Shape) (vm.Driver, error) {
	for _, d := range h.Drivers {
		if info := d.Info(); (!shape.Nested || info.Nests) && (!shape.GPU || info.Passes) {
			return d, nil
		}
	}
	if !shape.Nested {
		return nil, api.Errorf(api.CodeHostUnsupported, "only QEMU can give a machine a GPU, and this host has none").WithHint("Install QEMU, and run `ramet stop`.")
	}
	return nil, api.Errorf(api.CodeHostUnsupported, "no VMM on this host can nest").
		WithHint("Install QEMU, load kvm_intel or kvm_amd with nested=1, and run `ramet stop`.")
}

// CanLoad returns an *api.Error if this host cannot load a commit.
func (h Host) CanLoad(fp api.Fingerprint) error {
	_, err := h.driverFor(fp)
	return err
}

// driverFor returns the very version that made a commit, or else the first that
// loads it. The error is that of the commit's own VMM, if the host has it.
func (h Host) driverFor(fp api.Fingerprint) (best vm.Driver, refusal error) {
	if fp.Protocol > guestproto.Version {
		return nil, api.Errorf(api.CodeIncompatibleCommit, "the commit's agent speaks version %d, and this release knows up to %d", fp.Protocol, guestproto.Version).
			WithHint("Upgrade Ramet. %s", vm.ColdHint)
	}
	for _, d := range h.Drivers {
		switch here, err := d.Info().Fingerprint, d.CanLoad(fp); {
		case err == nil && here.Version == fp.Version:
			return d, nil
		case err == nil && best == nil:
			best = d
		case refusal == nil || here.VMM == fp.VMM:
			refusal = err
		}
	}
	if best != nil {
		return best, nil
	}
	return nil, refusal
}
