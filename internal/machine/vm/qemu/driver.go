// Package qemu runs VMs on an unpatched QEMU, with KVM where that works and by
// software emulation elsewhere.
//
// QEMU has no incremental snapshot. So RAM is a private mapping of a file, the
// host kernel says which of its pages were written, and QEMU saves only the
// state of the devices.
//
// Start with machine.go, which starts and snapshots a VM. memory.go finds and reads the written
// pages, driver.go checks the program and the host, and layout.go defines the virtual hardware.
package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
	"github.com/ramet-vm/ramet/internal/machine/vm/kvm"
)

// Name is the VMM's name in a fingerprint.
const Name = "qemu"

const installHint = "Install QEMU 7.2 or later: `sudo apt-get install qemu-system-x86` " +
	"on Debian 12 or Ubuntu 24.04 and later. RAMET_QEMU names one that is not on PATH."

// Config selects a QEMU and how it runs. The zero Config picks the best.
type Config struct {
	// Binary is the name or path of the program. If it is empty, QEMU is looked for on PATH.
	Binary string
	// Accelerator is api.AcceleratorKVM, api.AcceleratorEmulation, or "auto". Empty means "auto".
	Accelerator string
	// SlowDirty finds written pages as on a host kernel before 6.7.
	SlowDirty bool
}

// Driver implements vm.Driver.
type Driver struct {
	binary string
	// major is QEMU's major version.
	major int
	jail  *jail.Jail
	// firmware lists the folders in which QEMU looks for firmware.
	firmware []string
	// sandbox holds the arguments that turn seccomp on. It is nil if QEMU was built without seccomp.
	sandbox []string
	info    vm.Info
}

// New checks the host and returns a driver for it.
func New(ctx context.Context, cfg Config, j *jail.Jail) (*Driver, error) {
	name := cmp.Or(cfg.Binary, "qemu-system-x86_64")
	binary, err := exec.LookPath(name)
	if err == nil {
		binary, err = jail.Resolve(binary)
	}
	if err != nil {
		return nil, api.Errorf(api.CodeMissingTool, "%s was not found", name).WithHint(installHint)
	}
	version, major, err := readVersion(ctx, binary)
	if err != nil {
		return nil, err
	}
	d := &Driver{binary: binary, major: major, jail: j}
	d.info.Fingerprint = api.Fingerprint{
		VMM:        Name,
		Version:    version,
		Machine:    machineType,
		Layout:     layoutVersion,
		HostKernel: vm.HostKernel(),
	}
	d.info.Modules = []string{"virtio_pci", "virtio_console", "virtio_net"}
	d.info.Checks = []api.Check{{Name: "qemu", Status: api.CheckOK, Detail: fmt.Sprintf("%s, version %s", binary, version)}}
	if err := d.prepareJail(ctx); err != nil {
		return nil, err
	}
	if err := d.chooseAccelerator(ctx, cfg.Accelerator, kvm.ThisHost); err != nil {
		return nil, err
	}
	d.info.SupportsNested = d.emulated() || kvmNests()
	d.info.SupportsGPU = true
	d.chooseDirtyTracking(cfg.SlowDirty)
	return d, nil
}

var versionPattern = regexp.MustCompile(`version ((\d+)\.(\d+)\.\d+)`)

// readVersion returns the version of a QEMU, or an error if it is too old.
func readVersion(ctx context.Context, binary string) (version string, major int, err error) {
	out, err := exec.CommandContext(ctx, binary, "--version").CombinedOutput()
	match := versionPattern.FindStringSubmatch(string(out))
	if err != nil || match == nil {
		return "", 0, api.Errorf(api.CodeMissingTool, "%s does not report a QEMU version: %.200q", binary, out).
			WithHint(installHint)
	}
	major, _ = strconv.Atoi(match[2])
	minor, _ := strconv.Atoi(match[3])
	if major < 7 || major == 7 && minor < 2 {
		return "", 0, api.Errorf(api.CodeMissingTool, "%s is QEMU %s, which is too old", binary, match[1]).
			WithHint(installHint)
	}
	return match[1], major, nil
}

// prepareJail checks that QEMU runs in a jail, and finds its firmware and whether it has seccomp.
func (d *Driver) prepareJail(ctx context.Context) error {
	folders, err := exec.CommandContext(ctx, d.binary, "-L", "help").Output()
	if err == nil {
		_, err = d.jail.Run(ctx, d.jailSpec("--version"))
	}
	if err != nil {
		return api.Errorf(api.CodeMissingTool, "%s does not run in a jail: %v", d.binary, err).
			WithHint("Set RAMET_QEMU to QEMU itself and not a script, with its libraries in the system's folders or in ../lib.")
	}
	sandbox := []string{"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"}
	if d.accepts(ctx, sandbox) {
		d.sandbox = sandbox
	} else {
		d.info.Checks = append(d.info.Checks, api.Check{
			Name:   "seccomp",
			Status: api.CheckWarn,
			Detail: "This QEMU was built without seccomp, so it may make any system call.",
			Hint:   installHint,
		})
	}
	for folder := range strings.Lines(string(folders)) {
		d.firmware = append(d.firmware, filepath.Clean(strings.TrimSpace(folder)))
	}
	return nil
}

// accepts reports whether this QEMU knows the given arguments.
func (d *Driver) accepts(ctx context.Context, args []string) bool {
	return exec.CommandContext(ctx, d.binary, append(args, "--version")...).Run() == nil
}

// jailSpec returns the part of a jail's spec that every run of QEMU shares.
func (d *Driver) jailSpec(args ...string) jail.Spec {
	// A jail has no /proc/self, without which QEMU may not find its firmware.
	for _, folder := range d.firmware {
		args = append(args, "-L", folder)
	}
	// QEMU reads overcommit_memory for a memory backend with reserve=off.
	reads := append([]string{"/proc/sys/vm/overcommit_memory"}, d.firmware...)
	return jail.Spec{Name: "QEMU", Program: d.binary, Args: append(args, d.sandbox...), Reads: reads}
}

// chooseDirtyTracking has the host's kernel track writes if it can, unless slow is set, and records
// the choice in d.info.
func (d *Driver) chooseDirtyTracking(slow bool) {
	check := api.Check{Name: "commits", Status: api.CheckOK, Detail: "the host kernel reports the pages written since the last commit"}
	err := probeWriteTracking()
	if slow {
		err = errors.New("turned off")
	}
	d.info.Tracking = vm.SinceSnapshot
	if err != nil {
		d.info.Tracking = vm.SinceStart
		check.Status = api.CheckWarn
		check.Detail = fmt.Sprintf("Commits are slower: each reads every page written since the last wake, "+
			"because the host kernel does not track writes (%v).", err)
		check.Hint = "Use Linux 6.7 or later, and allow userfaultfd if this is a container."
	}
	d.info.Checks = append(d.info.Checks, check)
}

// Info implements vm.Driver.
func (d *Driver) Info() vm.Info { return d.info }

// CanLoad implements vm.Driver. The version is not compared: a pinned machine
// type is QEMU's promise that other versions load it.
func (d *Driver) CanLoad(fp api.Fingerprint) error {
	if err := vm.Compare(fp, d.info.Fingerprint); err != nil {
		return err
	}
	if fp.Machine != machineType {
		return vm.Incompatible("machine type", fp.Machine, machineType, vm.OtherReleaseHint)
	}
	return nil
}

// MemorySize implements vm.Driver.
func (d *Driver) MemorySize(shape api.Shape, _ ...int64) int64 { return shape.MemoryBytes }
