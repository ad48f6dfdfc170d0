// Package kvm finds out whether this host can run guests on hardware KVM, and names its CPU for
// fingerprints. Host.Probe does both.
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

// Host holds the paths of /proc and /dev, which tests replace.
type Host struct{ Proc, Dev string }

// ThisHost is the host that this program runs on.
var ThisHost = Host{Proc: "/proc", Dev: "/dev"}

// Probe returns a name for the host's CPU, or the reason why KVM cannot be used. Its last check is
// runGuest, in which the caller's VMM must run a test guest on KVM.
func (h Host) Probe(runGuest func() error) (cpuName string, unusable *api.Error) {
	cpus, err := h.cpus()
	if err != nil || len(cpus) == 0 {
		return "", unsupported("the CPU is unknown (%v)", err).WithHint("Mount /proc.")
	}
	// Some hosts have a /dev/kvm that opens and still cannot run a stock kernel. Their CPUs have
	// neither flag.
	cpu := cpus[0]
	if !slices.Contains(cpu.Flags, "vmx") && !slices.Contains(cpu.Flags, "svm") {
		return "", unsupported("the CPU shows neither VT-x nor AMD-V").
			WithHint("Turn on virtualization in the firmware or, in a cloud, use a machine with nested virtualization.")
	}
	device, err := os.OpenFile(filepath.Join(h.Dev, "kvm"), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return "", unsupported("/dev/kvm does not exist").
			WithHint("Run `sudo modprobe kvm_intel` or `sudo modprobe kvm_amd`. In a container, pass /dev/kvm in.")
	}
	if err != nil {
		return "", unsupported("/dev/kvm does not open (%v)", errors.Unwrap(err)).
			WithHint("Run `sudo usermod -aG kvm $USER`, and log in again.")
	}
	_ = device.Close()
	if err := runGuest(); err != nil {
		return "", unsupported("KVM does not run a test guest (%v)", err).
			WithHint("Look in `dmesg` for what KVM reports, and stop other hypervisors.")
	}
	return nameOf(cpu), nil
}

func unsupported(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeHostUnsupported, format, args...)
}

func (h Host) cpus() ([]procfs.CPUInfo, error) {
	proc, err := procfs.NewFS(h.Proc)
	if err != nil {
		return nil, err
	}
	return proc.CPUInfo()
}

// guestFeatures are the prefixes of the CPU flags that a guest can see and use. The other flags are
// left out of a CPU's name, because they vary with the version of the host's kernel.
var guestFeatures = []string{"sse", "avx", "amx", "xsave", "bmi", "sha", "aes", "vaes", "fma", "rtm", "pku"}

// nameOf returns a CPU's name in a fingerprint. Commits store the name, so it must never change for
// the same CPU.
func nameOf(cpu procfs.CPUInfo) string {
	var features []string
	for _, flag := range cpu.Flags {
		if slices.ContainsFunc(guestFeatures, func(prefix string) bool { return strings.HasPrefix(flag, prefix) }) {
			features = append(features, flag)
		}
	}
	slices.Sort(features)
	sum := sha256.Sum256([]byte(strings.Join(features, " ")))
	return fmt.Sprintf("%s-%s-%s-%x", cpu.VendorID, cpu.CPUFamily, cpu.Model, sum[:4])
}
