// Package vfio finds and resets the PCI devices that an operator lends to machines.
package vfio

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// Variable is the environment's name for a Pool.
const Variable = "RAMET_GPUS"

// Pool is the devices that machines may have. It looks at the host anew each time, so
// an operator can mend a binding while the daemon runs.
type Pool struct {
	Addresses []string // as sysfs spells them
	Root      string   // holds sys and dev; empty for the host's own
}

var addressPattern = regexp.MustCompile(`^(?:0*([0-9a-f]{4,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])$`)

// Parse reads a list of addresses, as lspci, nvidia-smi or sysfs prints them.
func Parse(list string) (p Pool, err error) {
	for text := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		match := addressPattern.FindStringSubmatch(text)
		if match == nil {
			return p, api.Errorf(api.CodeInvalidRequest, "%s has %q, which is no PCI address", Variable, text).
				WithHint("List addresses as `lspci -D` prints them, such as 0000:01:00.0,0000:41:00.0.")
		}
		p.Addresses = append(p.Addresses, cmp.Or(match[1], "0000")+":"+match[2])
	}
	return p, nil
}

// Usable returns each IOMMU group that can be passed to a machine once, and why the first of the others cannot.
func (p Pool) Usable() (gpus []vm.GPU, first error) {
	for _, address := range p.Addresses {
		gpu, err := p.inspect(address)
		if first = cmp.Or(first, err); err == nil && !slices.ContainsFunc(gpus, func(g vm.GPU) bool { return g.Group == gpu.Group }) {
			gpus = append(gpus, gpu)
		}
	}
	return gpus, first
}

// Checks grades each address.
func (p Pool) Checks() (checks []api.Check) {
	for _, address := range p.Addresses {
		gpu, err := p.inspect(address)
		check := api.Check{
			Name: "gpu", Status: api.CheckOK,
			Detail: fmt.Sprintf("%s is in IOMMU group %s, which VFIO holds whole: %s (experimental)", address, gpu.Group, strings.Join(gpu.Devices, ", ")),
		}
		if e, ok := errors.AsType[*api.Error](err); ok {
			check.Status, check.Detail, check.Code, check.Hint = api.CheckFail, e.Message, e.Code, e.Hint
		}
		checks = append(checks, check)
	}
	return checks
}

func (p Pool) device(address, file string) string {
	return filepath.Join(p.Root, vm.PCIDevices, address, file)
}

// linked returns the name that one of a device's links leads to, or "" if it has no such link.
func (p Pool) linked(address, link string) string {
	target, _ := os.Readlink(p.device(address, link))
	return target[strings.LastIndex(target, "/")+1:]
}

func flaw(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeHostUnsupported, format, args...)
}

// inspect fails only with an *api.Error.
func (p Pool) inspect(address string) (gpu vm.GPU, _ error) {
	if unix.Access(p.device(address, ""), unix.F_OK) != nil {
		return gpu, flaw("this host has no PCI device %s", address).WithHint("Correct %s. `lspci -D` lists the devices.", Variable)
	}
	gpu.Group = p.linked(address, "iommu_group")
	members, err := os.ReadDir(p.device(address, "iommu_group/devices"))
	if err != nil {
		return gpu, flaw("%s is behind no IOMMU", address).
			WithHint("Turn on VT-d or AMD-Vi in the host's firmware. On Intel, also boot Linux with intel_iommu=on.")
	}
	for _, member := range members {
		name := member.Name()
		if class, _ := os.ReadFile(p.device(name, "class")); strings.HasPrefix(string(class), "0x0604") {
			continue // a bridge, which stays the host's
		}
		if driver := p.linked(name, "driver"); !strings.Contains(driver, "vfio") {
			return gpu, flaw("%s, of IOMMU group %s with the GPU %s, is bound to %s and not to vfio-pci", name, gpu.Group, address, cmp.Or(driver, "no driver")).
				WithHint("A machine takes the whole group. If the host can do without it, run `sudo driverctl set-override %s vfio-pci`.", name)
		}
		gpu.Devices = append(gpu.Devices, name)
	}
	resets := p.resets(gpu)
	// A card's other functions, such as its sound, often have no reset of their own.
	if first, _, _ := strings.Cut(address, "."); !slices.Contains(resets, p.device(address, "reset")) && !slices.Contains(resets, p.device(first+".0", "reset")) {
		return gpu, flaw("%s cannot be reset, so one owner's data could reach the next", address).WithHint("Take it out of %s.", Variable)
	}
	for _, path := range append(resets, filepath.Join(p.Root, gpu.Node())) {
		if err := unix.Access(path, unix.W_OK); err != nil {
			return gpu, flaw("cannot use %s: %v", path, err).WithHint("Run the daemon as root, and where it sees the host's /sys and /dev/vfio.")
		}
	}
	return gpu, nil
}

// resets returns the files that reset the devices of a group which have one.
func (p Pool) resets(gpu vm.GPU) (files []string) {
	for _, address := range gpu.Devices {
		if file := p.device(address, "reset"); unix.Access(file, unix.F_OK) == nil {
			files = append(files, file)
		}
	}
	return files
}

// Reset readies a group for its next owner, unless a program is using it.
func (p Pool) Reset(gpu vm.GPU) error {
	// Only one may have it open, so nobody else's machine is reset.
	node, err := os.OpenFile(filepath.Join(p.Root, gpu.Node()), os.O_RDWR, 0)
	if errors.Is(err, unix.EBUSY) {
		return api.Errorf(api.CodeInsufficientGPU, "another program on this host is using the GPU %s", gpu.Devices[0]).
			WithHint("End it, or take the GPU out of %s. Two daemons cannot share one.", Variable)
	}
	defer node.Close()
	for _, file := range p.resets(gpu) {
		if err == nil {
			err = os.WriteFile(file, []byte("1"), 0)
		}
	}
	if err != nil {
		return flaw("cannot reset the GPU %s: %v", gpu.Devices[0], err).WithHint("Look at the host's `dmesg`. Some devices recover only at a restart of the host.")
	}
	return nil
}
