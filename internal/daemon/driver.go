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

// AutoDriver picks Firecracker, then QEMU with KVM, then emulation.
const AutoDriver = "auto"

// DriverNames are the values of Config.Driver.
var DriverNames = []string{AutoDriver, firecracker.Name, qemu.Name}

// Drivers is every VMM that works on a host.
type Drivers struct {
	All    []vm.Driver // the first runs new machines, and the others the commits that they made
	Reason string      // why the first is first
	Checks []api.Check
}

// candidate is a VMM that was tried.
type candidate struct {
	driver vm.Driver
	err    error
}

// Drivers finds the VMMs of this host, and chooses one.
func (cfg Config) Drivers(ctx context.Context) (Drivers, error) {
	j, err := jail.New(ctx)
	if err != nil {
		return Drivers{}, err
	}
	firecrackers, err := cfg.firecrackers(ctx, j)
	if err != nil {
		return Drivers{}, err
	}
	var q candidate
	if q.driver, q.err = qemu.New(ctx, cfg.QEMU, j); api.CodeOf(q.err) == api.CodeInvalidRequest {
		return Drivers{}, q.err
	}
	drivers, err := cfg.choose(firecrackers, q)
	drivers.Checks = append(drivers.Checks, j.Checks()...)
	return drivers, err
}

// firecrackers returns at least one candidate. A program that the user named
// must be a usable Firecracker, whatever the host.
func (cfg Config) firecrackers(ctx context.Context, j *jail.Jail) (all []candidate, err error) {
	programs := cfg.Firecrackers
	if len(programs) == 0 {
		programs = firecracker.Installed(cfg.Cache)
	}
	if len(programs) == 0 {
		return []candidate{{err: api.Errorf(api.CodeMissingTool, "Firecracker is not installed").WithHint(firecracker.InstallHint)}}, nil
	}
	for _, program := range programs {
		d, err := firecracker.New(ctx, program, j)
		if len(cfg.Firecrackers) > 0 && api.CodeOf(err) == api.CodeMissingTool {
			return nil, api.Errorf(api.CodeMissingTool, "RAMET_FIRECRACKER: %v", err).
				WithHint("Correct RAMET_FIRECRACKER, or unset it and run `ramet doctor --fix` to fetch the official release.")
		}
		all = append(all, candidate{d, err})
	}
	return all, nil
}

func (cfg Config) choose(firecrackers []candidate, q candidate) (d Drivers, err error) {
	best := firecrackers[max(0, slices.IndexFunc(firecrackers, func(c candidate) bool { return c.err == nil }))]
	emulate := strings.EqualFold(strings.TrimSpace(cfg.QEMU.Accelerator), api.AcceleratorEmulation)
	first, hint := q, ""
	switch {
	case cfg.Driver == firecracker.Name && emulate:
		return d, api.Errorf(api.CodeInvalidRequest, "Firecracker is asked for, but cannot emulate as RAMET_ACCEL asks").WithHint("Unset RAMET_ACCEL.")
	case cfg.Driver == firecracker.Name:
		first, d.Reason = best, "Firecracker was asked for"
	case cfg.Driver == qemu.Name:
		d.Reason = "QEMU was asked for"
	case emulate:
		d.Reason = "RAMET_ACCEL asks for emulation"
	case best.err == nil:
		first, d.Reason = best, "Firecracker is installed, and KVM works"
	case q.err != nil:
		return d, fmt.Errorf("%w, and Firecracker is no help: %s", q.err, best.err.Error())
	case q.driver.Info().Fingerprint.Accelerator == api.AcceleratorEmulation:
		d.Reason = "Firecracker needs KVM, which does not work here"
	default:
		d.Reason, hint = "KVM works, but "+best.err.Error(), firecracker.InstallHint
	}
	if first.err != nil {
		return d, fmt.Errorf("%s, but %w", d.Reason, first.err)
	}
	fp := first.driver.Info().Fingerprint
	d.All = []vm.Driver{first.driver}
	d.Checks = append([]api.Check{{
		Name: "driver", Status: api.CheckOK, Detail: fmt.Sprintf("%s with %s: %s", fp.VMM, fp.Accelerator, d.Reason), Hint: hint,
	}}, first.driver.Info().Checks...)
	for _, c := range append(firecrackers, q) {
		if c.err != nil || c.driver == first.driver {
			continue
		}
		fp := c.driver.Info().Fingerprint
		d.All = append(d.All, c.driver)
		d.Checks = append(d.Checks, api.Check{Name: "loads", Status: api.CheckOK, Detail: fmt.Sprintf("commits of %s %s, with %s", fp.VMM, fp.Version, fp.Accelerator)})
		d.Checks = append(d.Checks, slices.DeleteFunc(slices.Clone(c.driver.Info().Checks), func(c api.Check) bool { return c.Status == api.CheckOK })...)
	}
	return d, nil
}

// fetchFirecracker installs the official release unless a usable one is there.
// It returns the new program, or else "".
func (cfg Config) fetchFirecracker(ctx context.Context) (string, error) {
	j, err := jail.New(ctx)
	if err != nil {
		return "", err
	}
	found, err := cfg.firecrackers(ctx, j)
	if err != nil || slices.ContainsFunc(found, func(c candidate) bool { return api.CodeOf(c.err) != api.CodeMissingTool }) {
		return "", err
	}
	return firecracker.Install(ctx, cmp.Or(cfg.FirecrackerReleases, firecracker.Releases), cfg.Cache)
}
