// Package firecracker runs VMs on an unpatched Firecracker, with hardware KVM.
//
// Firecracker writes a VM's changed pages to a sparse file itself. That file is
// in memory, and the driver reads the pages from it after the pause.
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
const InstallHint = "Run `ramet doctor --fix` to fetch the official release, or put " + minVersion + " or later on PATH or in RAMET_FIRECRACKER. It needs KVM, which `ramet doctor` checks."

// machinePrefix and the version of the snapshot format make the machine type.
const machinePrefix = "snapshot-"

// Driver implements vm.Driver.
type Driver struct {
	binary string
	jailer string // empty if it is not used
	jail   *jail.Jail
	info   vm.Info
}

// New checks a Firecracker and the host. The error has api.CodeMissingTool if
// the program is at fault, and api.CodeHostUnsupported if KVM is.
func New(ctx context.Context, program string, j *jail.Jail) (*Driver, error) {
	ctx, cancel := context.WithTimeout(ctx, vm.Patience)
	defer cancel()
	d := &Driver{jail: j, info: vm.Info{
		Fingerprint: api.Fingerprint{VMM: Name, Accelerator: api.AcceleratorKVM, Layout: layoutVersion, HostKernel: vm.HostKernel()},
		Tracking:    vm.Copied, Modules: []string{"virtio_mmio", "vmw_vsock_virtio_transport", "virtio_mem", "virtio_net"},
	}}
	if err := d.inspect(ctx, program); err != nil {
		return nil, api.Errorf(api.CodeMissingTool, "%s is no usable Firecracker: %v", program, err).WithHint(InstallHint)
	}
	cpu, lack := kvm.ThisHost.Probe(func() error { return d.runTestGuest(ctx) })
	if lack != nil {
		return nil, lack
	}
	d.info.Fingerprint.CPU = cpu
	if err := j.CheckTap(ctx); err != nil {
		d.info.Fingerprint.Layout = offlineLayout
		d.info.Checks = append(d.info.Checks, api.Check{
			Name: "network", Status: api.CheckWarn, Detail: fmt.Sprintf("Firecracker's guests have no network, since it gets no TAP (%v).", err),
			Hint: "Run the daemon as root, or allow user namespaces and /dev/net/tun. QEMU needs neither: `--driver qemu`.",
		})
	}
	return d, nil
}

// inspect learns all about a program that takes no KVM.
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
	fp := &d.info.Fingerprint
	fp.Version, fp.Machine = answer.Version, machinePrefix+format
	d.info.Checks = []api.Check{{Name: Name, Status: api.CheckOK, Detail: fmt.Sprintf("%s, version %s", d.binary, fp.Version)}}
	if builtForGlibc(d.binary) {
		d.warn("seccomp", "Firecracker %s was built for glibc, which leaves out its seccomp filter, so it may make any system call.", fp.Version)
	}
	if d.jail.OwnUser() {
		d.findJailer(ctx, found)
	}
	return nil
}

func (d *Driver) warn(name, format string, args ...any) {
	d.info.Checks = append(d.info.Checks, api.Check{
		Name: name, Status: api.CheckWarn, Detail: fmt.Sprintf(format, args...),
		Hint: "Use the official release, with its jailer in the same folder. `ramet doctor --fix` fetches it if no other is installed.",
	})
}

func firstLine(ctx context.Context, program string, args ...string) string {
	out, _ := exec.CommandContext(ctx, program, args...).CombinedOutput() // the text is what is checked
	line, _, _ := strings.Cut(string(out), "\n")
	return line
}

// builtForGlibc reports whether a program has glibc's mark. Firecracker has a
// seccomp policy only for musl. Otherwise it installs one that allows everything,
// which the kernel does not show as such.
func builtForGlibc(program string) bool {
	f, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer f.Close()
	return f.Section(".note.ABI-tag") != nil
}

// findJailer looks beside the program, as it was named and as links resolve.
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

func (d *Driver) jailSpec() jail.Spec {
	// Its log shares the console's stream, and tells of every call unless it is kept to errors.
	return jail.Spec{Name: "Firecracker", Program: d.binary, Jailer: d.jailer, Args: []string{"--api-sock", apiSocket, "--level", "error"}}
}

// Info implements vm.Driver.
func (d *Driver) Info() vm.Info { return d.info }

// CanLoad implements vm.Driver. Firecracker itself checks only the format.
func (d *Driver) CanLoad(fp api.Fingerprint) error {
	here := d.info.Fingerprint
	if err := vm.Compare(fp, here); err != nil {
		return err
	}
	theirs, ours := strings.TrimPrefix(fp.Machine, machinePrefix), strings.TrimPrefix(here.Machine, machinePrefix)
	if semver.Major(theirs) != semver.Major(ours) || semver.Compare(semver.MajorMinor(theirs), semver.MajorMinor(ours)) > 0 {
		return vm.Incompatible("machine type", fp.Machine, here.Machine,
			"Add Firecracker "+fp.Version+" to RAMET_FIRECRACKER, after a colon, and run `ramet stop`.")
	}
	if theirs, ours := series(fp.HostKernel), series(here.HostKernel); theirs != ours {
		return vm.Incompatible("series of host kernel", theirs, ours, "Firecracker loads it only on a host with that series.")
	}
	return nil
}

func series(release string) string {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // a strange one is 0.0, which matches no host
	return fmt.Sprintf("%d.%d", major, minor)
}
