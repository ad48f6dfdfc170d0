package qemu

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/vm"
)

// host is where the facts about KVM are read.
type host struct{ proc, dev string }

var thisHost = host{proc: "/proc", dev: "/dev"}

func (d *Driver) chooseAccelerator(ctx context.Context, want string, h host) error {
	want = strings.ToLower(strings.TrimSpace(want))
	var cpu string
	var lack *api.Error
	switch want {
	case "", "auto", api.AcceleratorKVM:
		cpu, lack = d.probeKVM(ctx, h)
	case api.AcceleratorEmulation:
		lack = api.Errorf(api.CodeHostUnsupported, "RAMET_ACCEL asks for that").WithHint("Unset RAMET_ACCEL to use KVM where it works.")
	default:
		return api.Errorf(api.CodeInvalidRequest, "RAMET_ACCEL is %q", want).WithHint("Use auto, kvm or tcg.")
	}
	fp := &d.info.Fingerprint
	check := api.Check{Name: "kvm", Status: api.CheckOK, Detail: "guests run on hardware KVM"}
	switch {
	case lack == nil:
		fp.Accelerator, fp.CPU = api.AcceleratorKVM, cpu
	case want == api.AcceleratorKVM:
		return api.Errorf(lack.Code, "RAMET_ACCEL asks for KVM, but %s", lack.Message).WithHint("%s", lack.Hint)
	default:
		fp.Accelerator, fp.CPU = api.AcceleratorEmulation, emulatedCPUName
		check.Status, check.Hint = api.CheckWarn, lack.Hint
		check.Detail = fmt.Sprintf("Guests are emulated in software, because %s. They compute several times slower, and emulation is not a security boundary.", lack.Message)
	}
	d.info.Checks = append(d.info.Checks, check)
	return nil
}

// probeKVM returns a name for the host's CPU, or why KVM cannot be used. Some
// hosts have a /dev/kvm that opens and still cannot run a stock kernel. Their
// CPUs show no virtualization.
func (d *Driver) probeKVM(ctx context.Context, h host) (cpu string, lack *api.Error) {
	unusable := func(hint, format string, args ...any) (string, *api.Error) {
		return "", api.Errorf(api.CodeHostUnsupported, format, args...).WithHint("%s", hint)
	}
	var cpus []procfs.CPUInfo
	proc, err := procfs.NewFS(h.proc)
	if err == nil {
		cpus, err = proc.CPUInfo()
	}
	if err != nil || len(cpus) == 0 {
		return unusable("Mount /proc.", "the CPU is unknown (%v)", err)
	}
	info := cpus[0]
	if !slices.Contains(info.Flags, "vmx") && !slices.Contains(info.Flags, "svm") {
		return unusable("Turn on virtualization in the firmware or, in a cloud, use a machine with nested virtualization.",
			"the CPU shows neither VT-x nor AMD-V")
	}
	device, err := os.OpenFile(filepath.Join(h.dev, "kvm"), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return unusable("Run `sudo modprobe kvm_intel` or `sudo modprobe kvm_amd`. In a container, pass /dev/kvm in.", "/dev/kvm does not exist")
	}
	if err != nil {
		return unusable("Run `sudo usermod -aG kvm $USER`, and log in again.", "/dev/kvm does not open (%v)", errors.Unwrap(err))
	}
	_ = device.Close()
	if err := d.runKVMGuest(ctx); err != nil {
		return unusable("Look in `dmesg` for what KVM reports, and stop other hypervisors.", "KVM does not run a test guest (%v)", err)
	}
	// Only what a guest can see and use: the kernel's own flags vary by version.
	features := slices.DeleteFunc(slices.Sorted(slices.Values(info.Flags)), func(flag string) bool {
		return !slices.ContainsFunc([]string{"sse", "avx", "amx", "xsave", "bmi", "sha", "aes", "vaes", "fma", "rtm", "pku"},
			func(prefix string) bool { return strings.HasPrefix(flag, prefix) })
	})
	sum := sha256.Sum256([]byte(strings.Join(features, " ")))
	return fmt.Sprintf("%s-%s-%s-%x", info.VendorID, info.CPUFamily, info.Model, sum[:4]), nil
}

// runKVMGuest runs firmware that does nothing but make QEMU exit with a code.
func (d *Driver) runKVMGuest(ctx context.Context) error {
	const value, exitCode = 0x15, 0x15<<1 | 1
	rom := make([]byte, 64<<10)
	copy(rom[len(rom)-16:], []byte{0xb0, value, 0xe6, 0xf4, 0xf4}) // at the reset vector: mov al, value; out 0xf4, al; hlt
	firmware, err := vm.MemoryFile("firmware", rom)
	if err != nil {
		return err
	}
	defer firmware.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, d.binary, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-m", "16M",
		"-machine", machineType, "-accel", "kvm", "-cpu", kvmCPU, "-device", "isa-debug-exit,iobase=0xf4", "-bios", "/proc/self/fd/3")
	cmd.ExtraFiles = []*os.File{firmware}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState != nil && cmd.ProcessState.ExitCode() == exitCode {
		return nil
	}
	return fmt.Errorf("%w: %s", cmp.Or(err, errors.New("it reset")), strings.TrimSpace(string(out)))
}
