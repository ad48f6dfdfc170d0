package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/firecracker"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
	"github.com/ramet-vm/ramet/internal/machine/vm/qemu"
)

// AutoDriver prefers Firecracker, then QEMU with KVM, then QEMU's emulation.
const AutoDriver = "auto"

// DriverNames are the valid values of Config.Driver.
var DriverNames = []string{AutoDriver, firecracker.Name, qemu.Name}

// Drivers is every VMM that works on a host.
type Drivers struct {
	// All starts with the driver for new machines. The others only run the commits that they made.
	All []vm.Driver
	// Reason tells the user why the first driver was chosen.
	Reason string
	// Checks are for `ramet doctor` and `ramet status`. The first describes the chosen driver.
	Checks []api.Check
}

// candidate is a VMM that was tried. If err is not nil, the VMM does not work and driver is unusable.
type candidate struct {
	driver vm.Driver
	err    error
}

// Drivers finds the VMMs of this host, and chooses the one for new machines.
func (cfg Config) Drivers(ctx context.Context) (Drivers, error) {
	vmmJail, err := jail.New(ctx)
	if err != nil {
		return Drivers{}, err
	}
	firecrackers, err := cfg.tryFirecrackers(ctx, vmmJail)
	if err != nil {
		return Drivers{}, err
	}
	qemuDriver, err := qemu.New(ctx, cfg.QEMU, vmmJail)
	if api.CodeOf(err) == api.CodeInvalidRequest {
		// A wrong setting is an error even if another driver would work.
		return Drivers{}, err
	}
	drivers, err := cfg.chooseDrivers(firecrackers, candidate{qemuDriver, err})
	drivers.Checks = append(drivers.Checks, vmmJail.Checks()...)
	return drivers, err
}

// tryFirecrackers returns a candidate for each Firecracker program, or one failed candidate if there
// is none. It fails if a program that the user named is not a Firecracker, even on a host without KVM.
func (cfg Config) tryFirecrackers(ctx context.Context, vmmJail *jail.Jail) ([]candidate, error) {
	programs := cfg.Firecrackers
	if len(programs) == 0 {
		programs = firecracker.Installed(cfg.Cache)
	}
	if len(programs) == 0 {
		missing := api.Errorf(api.CodeMissingTool, "Firecracker is not installed").WithHint(firecracker.InstallHint)
		return []candidate{{err: missing}}, nil
	}
	var candidates []candidate
	for _, program := range programs {
		driver, err := firecracker.New(ctx, program, vmmJail)
		if len(cfg.Firecrackers) > 0 && api.CodeOf(err) == api.CodeMissingTool {
			return nil, api.Errorf(api.CodeMissingTool, "RAMET_FIRECRACKER: %v", err).
				WithHint("Correct RAMET_FIRECRACKER, or unset it and run `ramet doctor --fix` to fetch the official release.")
		}
		candidates = append(candidates, candidate{driver, err})
	}
	return candidates, nil
}

// chooseDrivers puts the preferred driver first, and the other working drivers after it.
func (cfg Config) chooseDrivers(firecrackers []candidate, qemuVMM candidate) (Drivers, error) {
	bestFirecracker := firecrackers[0]
	if i := slices.IndexFunc(firecrackers, func(c candidate) bool { return c.err == nil }); i >= 0 {
		bestFirecracker = firecrackers[i]
	}
	preferred, err := cfg.preferDriver(bestFirecracker, qemuVMM)
	if err != nil {
		return Drivers{}, err
	}
	if preferred.vmm.err != nil {
		return Drivers{}, fmt.Errorf("%s, but %w", preferred.reason, preferred.vmm.err)
	}

	info := preferred.vmm.driver.Info()
	chosen := api.Check{
		Name:   "driver",
		Status: api.CheckOK,
		Detail: fmt.Sprintf("%s with %s: %s", info.Fingerprint.VMM, info.Fingerprint.Accelerator, preferred.reason),
		Hint:   preferred.hint,
	}
	drivers := Drivers{
		All:    []vm.Driver{preferred.vmm.driver},
		Reason: preferred.reason,
		Checks: append([]api.Check{chosen}, info.Checks...),
	}
	for _, other := range append(firecrackers, qemuVMM) {
		if other.err == nil && other.driver != preferred.vmm.driver {
			drivers.addSecondary(other.driver)
		}
	}
	return drivers, nil
}

// preference is the VMM that should run new machines, with the reason and any advice for the user.
type preference struct {
	vmm          candidate
	reason, hint string
}

// preferDriver decides between Firecracker and QEMU. If the settings ask for one of them, it is
// preferred even if it does not work.
func (cfg Config) preferDriver(firecrackerVMM, qemuVMM candidate) (preference, error) {
	emulate := strings.EqualFold(strings.TrimSpace(cfg.QEMU.Accelerator), api.AcceleratorEmulation)
	switch {
	case cfg.Driver == firecracker.Name && emulate:
		return preference{}, api.Errorf(api.CodeInvalidRequest, "Firecracker is asked for, but cannot emulate as RAMET_ACCEL asks").
			WithHint("Unset RAMET_ACCEL.")
	case cfg.Driver == firecracker.Name:
		return preference{vmm: firecrackerVMM, reason: "Firecracker was asked for"}, nil
	case cfg.Driver == qemu.Name:
		return preference{vmm: qemuVMM, reason: "QEMU was asked for"}, nil
	case emulate:
		return preference{vmm: qemuVMM, reason: "RAMET_ACCEL asks for emulation"}, nil
	case firecrackerVMM.err == nil:
		return preference{vmm: firecrackerVMM, reason: "Firecracker is installed, and KVM works"}, nil
	case qemuVMM.err != nil:
		return preference{}, fmt.Errorf("%w, and Firecracker is no help: %s", qemuVMM.err, firecrackerVMM.err.Error())
	case qemuVMM.driver.Info().Fingerprint.Accelerator == api.AcceleratorEmulation:
		return preference{vmm: qemuVMM, reason: "Firecracker needs KVM, which does not work here"}, nil
	}
	return preference{vmm: qemuVMM, reason: "KVM works, but " + firecrackerVMM.err.Error(), hint: firecracker.InstallHint}, nil
}

// addSecondary adds a driver that only runs its own commits. Of its checks, it adds those that did
// not pass.
func (d *Drivers) addSecondary(driver vm.Driver) {
	info := driver.Info()
	detail := fmt.Sprintf("commits of %s %s, with %s", info.Fingerprint.VMM, info.Fingerprint.Version, info.Fingerprint.Accelerator)
	d.All = append(d.All, driver)
	d.Checks = append(d.Checks, api.Check{Name: "loads", Status: api.CheckOK, Detail: detail})
	for _, check := range info.Checks {
		if check.Status != api.CheckOK {
			d.Checks = append(d.Checks, check)
		}
	}
}

// fetchFirecracker installs the official release, and returns the path of the new program. If a
// Firecracker is already installed, it does nothing and returns "".
func (cfg Config) fetchFirecracker(ctx context.Context) (string, error) {
	vmmJail, err := jail.New(ctx)
	if err != nil {
		return "", err
	}
	candidates, err := cfg.tryFirecrackers(ctx, vmmJail)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(candidates, func(c candidate) bool { return api.CodeOf(c.err) != api.CodeMissingTool }) {
		return "", nil
	}
	return firecracker.Install(ctx, cmp.Or(cfg.FirecrackerReleases, firecracker.Releases), cfg.Cache)
}
