// Package kvm says whether this host can have hardware KVM, and on what CPU.
package kvm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/ramet-vm/ramet/api"
)

// Host is where the facts about KVM are read.
type Host struct{ Proc, Dev string }

// ThisHost is the real one.
var ThisHost = Host{Proc: "/proc", Dev: "/dev"}

// Probe returns a name for the host's CPU, or why KVM cannot be used. runGuest
// is the VMM's own proof. Some hosts have a /dev/kvm that opens and still cannot
// run a stock kernel. Their CPUs show no virtualization.
func (h Host) Probe(runGuest func() error) (cpu string, lack *api.Error) {
	unusable := func(hint, format string, args ...any) (string, *api.Error) {
		return "", api.Errorf(api.CodeHostUnsupported, format, args...).WithHint("%s", hint)
	}
	var cpus []procfs.CPUInfo
	proc, err := procfs.NewFS(h.Proc)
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
	device, err := os.OpenFile(filepath.Join(h.Dev, "kvm"), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return unusable("Run `sudo modprobe kvm_intel` or `sudo modprobe kvm_amd`. In a container, pass /dev/kvm in.", "/dev/kvm does not exist")
	}
	if err != nil {
		return unusable("Run `sudo usermod -aG kvm $USER`, and log in again.", "/dev/kvm does not open (%v)", errors.Unwrap(err))
	}
	_ = device.Close()
	if err := runGuest(); err != nil {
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
