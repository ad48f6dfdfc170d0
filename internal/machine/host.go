package machine

import (
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// Host is what all the machines of one daemon share. Start makes a machine on it.
type Host struct {
	// Drivers are the VMMs of this host, the preferred one first.
	Drivers []vm.Driver
	Files   *pagefs.FS
	Network *network.Host
	// Spares may be nil, and then every machine starts a new VMM.
	Spares  *Spares
	Kernels *Kernels
	// HangLimit, unless it is zero, replaces guestlink.DefaultHangLimit.
	HangLimit time.Duration
}

// Booter returns the first driver that can boot a machine of the given shape, or an *api.Error.
func (h Host) Booter(shape api.Shape) (vm.Driver, error) {
	for _, d := range h.Drivers {
		if info := d.Info(); (!shape.Nested || info.SupportsNested) && (!shape.GPU || info.SupportsGPU) {
			return d, nil
		}
	}
	if !shape.Nested {
		return nil, api.Errorf(api.CodeHostUnsupported, "only QEMU can give a machine a GPU, and this host has none").
			WithHint("Install QEMU, and run `ramet stop`.")
	}
	return nil, api.Errorf(api.CodeHostUnsupported, "no VMM on this host can nest").
		WithHint("Install QEMU, load kvm_intel or kvm_amd with nested=1, and run `ramet stop`.")
}

// CanLoad returns an *api.Error if this host cannot load a commit with the given fingerprint.
func (h Host) CanLoad(fp api.Fingerprint) error {
	_, err := h.driverFor(fp)
	return err
}

// driverFor returns the driver for a commit. It prefers the exact version of the VMM that made the
// commit, and otherwise takes the first driver that can load it. If none can, the error is that of
// the commit's own VMM if the host has it, or else that of the first driver.
func (h Host) driverFor(fp api.Fingerprint) (vm.Driver, error) {
	if err := checkAgent(fp.Protocol); err != nil {
		return nil, err
	}
	var firstAble vm.Driver
	var refusal error
	for _, driver := range h.Drivers {
		own := driver.Info().Fingerprint
		switch err := driver.CanLoad(fp); {
		case err != nil:
			if refusal == nil || own.VMM == fp.VMM {
				refusal = err
			}
		case own.Version == fp.Version:
			return driver, nil
		case firstAble == nil:
			firstAble = driver
		}
	}
	if firstAble != nil {
		return firstAble, nil
	}
	return nil, refusal
}

// checkAgent returns an *api.Error unless this release speaks the protocol of a commit's agent. The
// version is 0 in a driver's own fingerprint, which names no agent.
func checkAgent(version int) error {
	switch {
	case version > guestproto.Version:
		return api.Errorf(api.CodeIncompatibleCommit,
			"the commit's agent speaks version %d, and this release knows up to %d", version, guestproto.Version).
			WithHint("Upgrade Ramet. %s", vm.ColdHint)
	case version != 0 && version < guestproto.OldestVersion:
		return api.Errorf(api.CodeIncompatibleCommit,
			"the commit's agent speaks version %d, which no release of Ramet wrote", version).
			WithHint("%s", vm.ColdHint)
	}
	return nil
}
