// Package qemu runs VMs on an unpatched QEMU, with KVM where that works and by
// software emulation elsewhere.
//
// QEMU has no incremental snapshot. So RAM is a private mapping of a file, the
// host kernel says which of its pages were written, and QEMU saves only the
// state of the devices.
package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/vm"
)

// Name is the VMM's name in a fingerprint.
const Name = "qemu"

const installHint = "Install QEMU 7.2 or later: `sudo apt-get install qemu-system-x86` on Debian 12 or Ubuntu 24.04 and later. RAMET_QEMU names one that is not on PATH."

// Config selects a QEMU and how it runs. The zero Config picks the best.
type Config struct {
	Binary      string
	Accelerator string // "auto", or one of api.AcceleratorKVM and api.AcceleratorEmulation
	// SlowDirty finds written pages as on a host kernel before 6.7.
	SlowDirty bool
}

// Driver implements vm.Driver.
type Driver struct {
	binary string
	major  int // of its version
	info   vm.Info
}

// New checks the host and returns a driver for it.
func New(ctx context.Context, cfg Config) (*Driver, error) {
	name := cmp.Or(cfg.Binary, "qemu-system-x86_64")
	binary, err := exec.LookPath(name)
	if err != nil {
		return nil, api.Errorf(api.CodeMissingTool, "%s was not found", name).WithHint(installHint)
	}
	version, major, err := readVersion(ctx, binary)
	if err != nil {
		return nil, err
	}
	var uts unix.Utsname
	if err := unix.Uname(&uts); err != nil {
		return nil, fmt.Errorf("uname: %w", err)
	}
	d := &Driver{binary: binary, major: major}
	d.info.Fingerprint = api.Fingerprint{
		VMM: Name, Version: version, Machine: machineType, Layout: layoutVersion,
		HostKernel: unix.ByteSliceToString(uts.Release[:]),
	}
	d.info.Modules = []string{"virtio_pci", "virtio_console"}
	d.info.Checks = []api.Check{{Name: "qemu", Status: api.CheckOK, Detail: fmt.Sprintf("%s, version %s", binary, version)}}
	if err := d.chooseAccelerator(ctx, cfg.Accelerator, thisHost); err != nil {
		return nil, err
	}
	d.chooseDirtyTracking(cfg.SlowDirty)
	return d, nil
}

var versionPattern = regexp.MustCompile(`version ((\d+)\.(\d+)\.\d+)`)

func readVersion(ctx context.Context, binary string) (version string, major int, err error) {
	out, err := exec.CommandContext(ctx, binary, "--version").CombinedOutput()
	match := versionPattern.FindStringSubmatch(string(out))
	if err != nil || match == nil {
		return "", 0, api.Errorf(api.CodeMissingTool, "%s does not report a QEMU version: %.200q", binary, out).WithHint(installHint)
	}
	major, _ = strconv.Atoi(match[2])
	minor, _ := strconv.Atoi(match[3])
	if major < 7 || major == 7 && minor < 2 {
		return "", 0, api.Errorf(api.CodeMissingTool, "%s is QEMU %s, which is too old", binary, match[1]).WithHint(installHint)
	}
	return match[1], major, nil
}

func (d *Driver) chooseDirtyTracking(slow bool) {
	check := api.Check{Name: "commits", Status: api.CheckOK, Detail: "the host kernel reports the pages written since the last commit"}
	err := probeWriteTracking()
	if slow {
		err = errors.New("turned off")
	}
	if d.info.ExactDirty = err == nil; err != nil {
		check.Status = api.CheckWarn
		check.Detail = fmt.Sprintf("Commits are slower: each reads every page written since the last wake, because the host kernel does not track writes (%v).", err)
		check.Hint = "Use Linux 6.7 or later, and allow userfaultfd if this is a container."
	}
	d.info.Checks = append(d.info.Checks, check)
}

// Info implements vm.Driver.
func (d *Driver) Info() vm.Info { return d.info }

// CanLoad implements vm.Driver. The version is not compared: a pinned machine
// type is QEMU's promise that other versions load it.
func (d *Driver) CanLoad(fp api.Fingerprint) error {
	here := d.info.Fingerprint
	for _, field := range []struct{ what, theirs, ours, hint string }{
		{"VMM", fp.VMM, here.VMM, "Load it on a host that runs that VMM."},
		{"accelerator", fp.Accelerator, here.Accelerator, "Run `ramet stop`, and go on with RAMET_ACCEL=" + fp.Accelerator + "."},
		{"machine type", fp.Machine, here.Machine, "Load it with the release of Ramet that made it, or a later one."},
		{"device layout", strconv.Itoa(fp.Layout), strconv.Itoa(here.Layout), "Load it with the release of Ramet that made it, or a later one."},
		{"CPU", fp.CPU, here.CPU, "Load it on a host with that CPU."},
	} {
		if field.theirs != field.ours {
			return api.Errorf(api.CodeIncompatibleCommit, "the commit's %s is %q, and this host's is %q", field.what, field.theirs, field.ours).
				WithHint("%s Its history and output stay readable here.", field.hint)
		}
	}
	return nil
}
