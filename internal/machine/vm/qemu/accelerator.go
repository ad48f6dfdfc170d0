package qemu

import (
	"bytes"
	"cmp"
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

func (d *Driver) chooseAccelerator(ctx context.Context, want string, h kvm.Host) error {
	want = strings.ToLower(strings.TrimSpace(want))
	var cpu string
	var lack *api.Error
	switch want {
	case "", "auto", api.AcceleratorKVM:
		cpu, lack = h.Probe(func() error { return d.runKVMGuest(ctx) })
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

// runKVMGuest runs firmware that does nothing but make QEMU exit with a code.
func (d *Driver) runKVMGuest(ctx context.Context) error {
	const value, exitCode = 0x15, 0x15<<1 | 1
	rom := make([]byte, 64<<10)
	copy(rom[len(rom)-16:], []byte{0xb0, value, 0xe6, 0xf4, 0xf4}) // at the reset vector: mov al, value; out 0xf4, al; hlt
	spec := d.jailSpec("-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-m", "16M",
		"-machine", machineType, "-accel", "kvm", "-cpu", kvmCPU, "-device", "isa-debug-exit,iobase=0xf4", "-bios", "firmware")
	spec.KVM, spec.Prepare = true, func(f *jail.Folder) error { return f.Create("firmware", bytes.NewReader(rom)) }
	_, err := d.jail.Run(ctx, spec)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitCode {
		return nil
	}
	return cmp.Or(err, errors.New("it reset"))
}

func kvmNests() bool {
	return slices.ContainsFunc([]string{"kvm_intel", "kvm_amd"}, func(module string) bool {
		setting, _ := os.ReadFile("/sys/module/" + module + "/parameters/nested") // a host has one of the two
		return bytes.ContainsAny(setting, "Y1")
	})
}
