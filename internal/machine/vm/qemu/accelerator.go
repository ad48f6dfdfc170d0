package qemu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
	"github.com/ramet-vm/ramet/internal/machine/vm/kvm"
)

// chooseAccelerator decides between KVM and emulation, and records the choice in d.info. want is
// the value of RAMET_ACCEL.
func (d *Driver) chooseAccelerator(ctx context.Context, want string, h kvm.Host) error {
	want = strings.ToLower(strings.TrimSpace(want))
	var cpu string
	var noKVM *api.Error
	switch want {
	case "", "auto", api.AcceleratorKVM:
		cpu, noKVM = h.Probe(func() error { return d.runKVMGuest(ctx) })
	case api.AcceleratorEmulation:
		noKVM = api.Errorf(api.CodeHostUnsupported, "RAMET_ACCEL asks for that").
			WithHint("Unset RAMET_ACCEL to use KVM where it works.")
	default:
		return api.Errorf(api.CodeInvalidRequest, "RAMET_ACCEL is %q", want).WithHint("Use auto, kvm or tcg.")
	}
	fp := &d.info.Fingerprint
	check := api.Check{Name: "kvm", Status: api.CheckOK, Detail: "guests run on hardware KVM"}
	switch {
	case noKVM == nil:
		fp.Accelerator = api.AcceleratorKVM
		fp.CPU = cpu
	case want == api.AcceleratorKVM:
		return api.Errorf(noKVM.Code, "RAMET_ACCEL asks for KVM, but %s", noKVM.Message).WithHint("%s", noKVM.Hint)
	default:
		fp.Accelerator = api.AcceleratorEmulation
		fp.CPU = emulatedCPUName
		check.Status = api.CheckWarn
		check.Detail = fmt.Sprintf("Guests are emulated in software, because %s. "+
			"They compute several times slower, and emulation is not a security boundary.", noKVM.Message)
		check.Hint = noKVM.Hint
	}
	d.info.Checks = append(d.info.Checks, check)
	return nil
}

// runKVMGuest proves that KVM works, by running firmware that makes QEMU exit with a known code.
func (d *Driver) runKVMGuest(ctx context.Context) error {
	const (
		// Writing value to the isa-debug-exit device makes QEMU exit with exitCode.
		value    = 0x15
		exitCode = value<<1 | 1

		romSize     = 64 << 10
		resetVector = romSize - 16
	)
	rom := make([]byte, romSize)
	copy(rom[resetVector:], []byte{
		0xb0, value, // mov al, value
		0xe6, 0xf4, // out 0xf4, al
		0xf4, // hlt
	})
	spec := d.jailSpec(
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-m", "16M",
		"-machine", machineType, "-accel", "kvm", "-cpu", kvmCPU,
		"-device", "isa-debug-exit,iobase=0xf4", "-bios", "firmware",
	)
	spec.KVM = true
	spec.Prepare = func(f *jail.Folder) error { return f.Create("firmware", bytes.NewReader(rom)) }
	_, err := d.jail.Run(ctx, spec)
	if err == nil {
		return errors.New("it reset")
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitCode {
		return nil
	}
	return err
}

// kvmNests reports whether the host's KVM allows nested virtualization.
func kvmNests() bool {
	return slices.ContainsFunc([]string{"kvm_intel", "kvm_amd"}, func(module string) bool {
		// A host has only one of the two modules.
		setting, _ := os.ReadFile("/sys/module/" + module + "/parameters/nested")
		return bytes.ContainsAny(setting, "Y1")
	})
}
