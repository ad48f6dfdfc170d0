// Package firecracker runs VMs on an unpatched Firecracker, with hardware KVM.
//
// Firecracker writes a VM's changed pages to a sparse file itself. That file is
// in memory, and the driver reads the pages from it after the pause.
//
// Start with machine.go, which starts and snapshots a VM. driver.go checks the program and the
// host, and layout.go defines the virtual hardware.
package firecracker

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
	"github.com/ramet-vm/ramet/internal/machine/vm/kvm"
)

// Name is the VMM's name in a fingerprint.
const Name = "firecracker"

// minVersion is the oldest Firecracker whose vsock survives a snapshot.
const minVersion = "v1.16.1"

// InstallHint says how to get a Firecracker.
const InstallHint = "Run `ramet doctor --fix` to fetch the official release, or put " + minVersion +
	" or later on PATH or in RAMET_FIRECRACKER. It needs KVM, which `ramet doctor` checks."

// machinePrefix, followed by the version of the snapshot format, is the machine type in a
// fingerprint.
const machinePrefix = "snapshot-"

// Driver implements vm.Driver.
type Driver struct {
	binary string
	// jailer is the path of Firecracker's jailer, or empty if no jailer is used.
	jailer string
	jail   *jail.Jail
	info   vm.Info
}

// New checks a Firecracker and the host. The error has api.CodeMissingTool if
// the program is at fault, and api.CodeHostUnsupported if KVM is.
func New(ctx context.Context, program string, j *jail.Jail) (*Driver, error) {
	ctx, cancel := context.WithTimeout(ctx, vm.Timeout)
	defer cancel()
	d := &Driver{jail: j, info: vm.Info{
		Fingerprint: api.Fingerprint{
			VMM:         Name,
			Accelerator: api.AcceleratorKVM,
			Layout:      layoutVersion,
			HostKernel:  vm.HostKernel(),
		},
		Tracking: vm.Copied,
		Modules:  []string{"virtio_mmio", "vmw_vsock_virtio_transport", "virtio_mem", "virtio_net"},
	}}
	if err := d.inspect(ctx, program); err != nil {
		return nil, api.Errorf(api.CodeMissingTool, "%s is no usable Firecracker: %v", program, err).WithHint(InstallHint)
	}
	cpu, unusable := kvm.ThisHost.Probe(func() error { return d.runTestGuest(ctx) })
	if unusable != nil {
		return nil, unusable
	}
	d.info.Fingerprint.CPU = cpu
	if err := j.CheckTap(ctx); err != nil {
		d.info.Fingerprint.Layout = offlineLayout
		d.info.Checks = append(d.info.Checks, api.Check{
			Name:   "network",
			Status: api.CheckWarn,
			Detail: fmt.Sprintf("Firecracker's guests have no network, since it gets no TAP (%v).", err),
			Hint:   "Run the daemon as root, or allow user namespaces and /dev/net/tun. QEMU needs neither: `--driver qemu`.",
		})
	}
	return d, nil
}

// inspect finds the program and its jailer, and checks all that can be checked without KVM.
func (d *Driver) inspect(ctx context.Context, program string) error {
	found, err := exec.LookPath(program)
	if err != nil {
		return errors.Unwrap(err)
	}
	if d.binary, err = jail.Resolve(found); err != nil {
		return err
	}
	format := firstLine(ctx, d.binary, "--snapshot-version")
	if !semver.IsValid(format) {
		return fmt.Errorf("it does not report a snapshot format, but %.200q", format)
	}
	m, err := d.launch(ctx, d.jail, d.jailSpec())
	if err != nil {
		return err
	}
	defer m.Kill()
	var answer struct {
		Version string `json:"firecracker_version"`
	}
	if err := m.request(ctx, "GET", "/version", nil, &answer); err != nil {
		return err
	}
	if semver.Compare("v"+answer.Version, minVersion) < 0 {
		return fmt.Errorf("its version is %.50s, which is too old", answer.Version)
	}
	d.info.Fingerprint.Version = answer.Version
	d.info.Fingerprint.Machine = machinePrefix + format
	detail := fmt.Sprintf("%s, version %s", d.binary, answer.Version)
	d.info.Checks = []api.Check{{Name: Name, Status: api.CheckOK, Detail: detail}}
	if builtForGlibc(d.binary) {
		d.warn("seccomp", "Firecracker %s was built for glibc, which leaves out its seccomp filter, "+
			"so it may make any system call.", answer.Version)
	}
	if d.jail.OwnUser() {
		d.findJailer(ctx, found)
	}
	return nil
}

// warn records a weakness that the official release does not have.
func (d *Driver) warn(name, format string, args ...any) {
	d.info.Checks = append(d.info.Checks, api.Check{
		Name:   name,
		Status: api.CheckWarn,
		Detail: fmt.Sprintf(format, args...),
		Hint: "Use the official release, with its jailer in the same folder. " +
			"`ramet doctor --fix` fetches it if no other is installed.",
	})
}

// firstLine runs a program and returns the first line that it prints. It ignores a failure, because
// its callers check the text.
func firstLine(ctx context.Context, program string, args ...string) string {
	out, _ := exec.CommandContext(ctx, program, args...).CombinedOutput()
	line, _, _ := strings.Cut(string(out), "\n")
	return line
}

// builtForGlibc reports whether a program was linked with glibc. Firecracker has a seccomp policy
// only when it is built for musl. A build for glibc installs a filter that allows everything, and
// the kernel's status of the process does not show the difference.
func builtForGlibc(program string) bool {
	f, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer f.Close()
	return f.Section(".note.ABI-tag") != nil
}

// findJailer looks for a jailer of the same version as Firecracker. It looks beside the program's
// real path, and then beside named, which is the path before links were resolved.
func (d *Driver) findJailer(ctx context.Context, named string) {
	version := d.info.Fingerprint.Version
	if !jail.Static(d.binary) {
		d.warn("jailer", "Firecracker %s is not static, as its jailer needs. Ramet's own jail takes the jailer's place.", version)
		return
	}
	for _, path := range []string{d.binary, named} {
		dir, name := filepath.Split(path)
		jailer, err := jail.Resolve(dir + strings.Replace(name, Name, "jailer", 1))
		if err == nil && firstLine(ctx, jailer, "--version") == "Jailer v"+version {
			d.jailer = jailer
			d.info.Checks = append(d.info.Checks, api.Check{Name: "jailer", Status: api.CheckOK, Detail: jailer})
			return
		}
	}
	d.warn("jailer", "No jailer of version %s is beside %s. Ramet's own jail takes its place.", version, d.binary)
}

// vcpuKick is musl's SIGRTMIN, with which the official release interrupts a vCPU. A build for glibc
// sends its signal with tgkill, which the jail allows anyway.
const vcpuKick = 35

func (d *Driver) jailSpec() jail.Spec {
	// Firecracker logs to the stream of the guest's console. At its default level it would log
	// every call.
	args := []string{"--api-sock", apiSocket, "--level", "error"}
	return jail.Spec{Name: "Firecracker", Program: d.binary, Jailer: d.jailer, Args: args, Listens: true, ThreadSignal: vcpuKick}
}

// Info implements vm.Driver.
func (d *Driver) Info() vm.Info { return d.info }

// CanLoad implements vm.Driver. Firecracker itself checks only the format.
func (d *Driver) CanLoad(fp api.Fingerprint) error {
	here := d.info.Fingerprint
	if err := vm.Compare(fp, here); err != nil {
		return err
	}
	theirFormat := strings.TrimPrefix(fp.Machine, machinePrefix)
	ourFormat := strings.TrimPrefix(here.Machine, machinePrefix)
	isNewer := semver.Compare(semver.MajorMinor(theirFormat), semver.MajorMinor(ourFormat)) > 0
	if semver.Major(theirFormat) != semver.Major(ourFormat) || isNewer {
		return vm.Incompatible("machine type", fp.Machine, here.Machine,
			"Add Firecracker "+fp.Version+" to RAMET_FIRECRACKER, after a colon, and run `ramet stop`.")
	}
	if theirs, ours := series(fp.HostKernel), series(here.HostKernel); theirs != ours {
		return vm.Incompatible("series of host kernel", theirs, ours, "Firecracker loads it only on a host with that series.")
	}
	return nil
}

// series returns the major and minor version of a kernel's release, such as "6.12". A release that
// cannot be parsed gives "0.0", which is no real kernel's series.
func series(release string) string {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor)
	return fmt.Sprintf("%d.%d", major, minor)
}
