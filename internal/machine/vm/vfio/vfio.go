// Package vfio finds and resets the PCI devices, usually GPUs, that an operator lends to machines.
// Parse reads the operator's list into a Pool, and Pool.inspect decides whether a device is safe to
// lend.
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

// Variable is the environment variable that lists the addresses of a Pool.
const Variable = "RAMET_GPUS"

// Pool is the set of devices that may be lent to machines. Its methods read sysfs anew on each
// call, so an operator can fix a device's driver binding while the daemon runs.
type Pool struct {
	// Addresses are PCI addresses, spelled as in sysfs.
	Addresses []string
	// Root is the folder that holds sys and dev. It is empty except in tests.
	Root string
}

// addressPattern captures a PCI address's optional domain, and then its bus, device and function.
var addressPattern = regexp.MustCompile(`^(?:0*([0-9a-f]{4,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])$`)

// Parse reads a list of addresses, as lspci, nvidia-smi or sysfs prints them.
func Parse(list string) (p Pool, err error) {
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for text := range strings.FieldsFuncSeq(strings.ToLower(list), isSeparator) {
		match := addressPattern.FindStringSubmatch(text)
		if match == nil {
			return p, api.Errorf(api.CodeInvalidRequest, "%s has %q, which is no PCI address", Variable, text).
				WithHint("List addresses as `lspci -D` prints them, such as 0000:01:00.0,0000:41:00.0.")
		}
		p.Addresses = append(p.Addresses, cmp.Or(match[1], "0000")+":"+match[2])
	}
	return p, nil
}

// Usable returns the IOMMU groups that can be passed to a machine, each once. If some devices
// cannot be passed, the error says what is wrong with the first, and the other groups are still
// returned.
func (p Pool) Usable() (gpus []vm.GPU, firstErr error) {
	for _, address := range p.Addresses {
		gpu, err := p.inspect(address)
		if err != nil {
			if firstErr == nil {
				firstErr = err
			}
			continue
		}
		if !slices.ContainsFunc(gpus, func(other vm.GPU) bool { return other.Group == gpu.Group }) {
			gpus = append(gpus, gpu)
		}
	}
	return gpus, firstErr
}

// Checks reports for each address whether its device can be lent.
func (p Pool) Checks() (checks []api.Check) {
	for _, address := range p.Addresses {
		gpu, err := p.inspect(address)
		if problem, ok := errors.AsType[*api.Error](err); ok {
			checks = append(checks, api.Check{
				Name: "gpu", Status: api.CheckFail, Detail: problem.Message, Code: problem.Code, Hint: problem.Hint,
			})
			continue
		}
		detail := fmt.Sprintf("%s is in IOMMU group %s, which VFIO holds whole: %s (experimental)",
			address, gpu.Group, strings.Join(gpu.Devices, ", "))
		checks = append(checks, api.Check{Name: "gpu", Status: api.CheckOK, Detail: detail})
	}
	return checks
}

// sysfsPath returns the path of a file in a device's sysfs folder.
func (p Pool) sysfsPath(address, file string) string {
	return filepath.Join(p.Root, vm.PCIDevices, address, file)
}

// linkTarget returns the name that one of a device's links leads to, or "" if it has no such link.
func (p Pool) linkTarget(address, link string) string {
	target, _ := os.Readlink(p.sysfsPath(address, link))
	return target[strings.LastIndex(target, "/")+1:]
}

func unsupported(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeHostUnsupported, format, args...)
}

// bridgeClass is how the class of a PCI bridge starts in sysfs.
const bridgeClass = "0x0604"

// inspect returns the IOMMU group of the device at an address, and checks that the group can be
// lent. Its error is always an *api.Error.
func (p Pool) inspect(address string) (gpu vm.GPU, _ error) {
	if unix.Access(p.sysfsPath(address, ""), unix.F_OK) != nil {
		return gpu, unsupported("this host has no PCI device %s", address).
			WithHint("Correct %s. `lspci -D` lists the devices.", Variable)
	}
	gpu.Group = p.linkTarget(address, "iommu_group")
	members, err := os.ReadDir(p.sysfsPath(address, "iommu_group/devices"))
	if err != nil {
		return gpu, unsupported("%s is behind no IOMMU", address).
			WithHint("Turn on VT-d or AMD-Vi in the host's firmware. On Intel, also boot Linux with intel_iommu=on.")
	}
	for _, member := range members {
		name := member.Name()
		if class, _ := os.ReadFile(p.sysfsPath(name, "class")); strings.HasPrefix(string(class), bridgeClass) {
			// A bridge stays with the host.
			continue
		}
		if driver := p.linkTarget(name, "driver"); !strings.Contains(driver, "vfio") {
			return gpu, unsupported("%s, of IOMMU group %s with the GPU %s, is bound to %s and not to vfio-pci",
				name, gpu.Group, address, cmp.Or(driver, "no driver")).
				WithHint("A machine takes the whole group. If the host can do without it, "+
					"run `sudo driverctl set-override %s vfio-pci`.", name)
		}
		gpu.Devices = append(gpu.Devices, name)
	}
	resets := p.resetFiles(gpu)
	// A card's other functions, such as its sound, often have no reset of their own.
	card, _, _ := strings.Cut(address, ".")
	if !slices.Contains(resets, p.sysfsPath(address, "reset")) && !slices.Contains(resets, p.sysfsPath(card+".0", "reset")) {
		return gpu, unsupported("%s cannot be reset, so one owner's data could reach the next", address).
			WithHint("Take it out of %s.", Variable)
	}
	for _, path := range append(resets, filepath.Join(p.Root, gpu.Node())) {
		if err := unix.Access(path, unix.W_OK); err != nil {
			return gpu, unsupported("cannot use %s: %v", path, err).
				WithHint("Run the daemon as root, and where it sees the host's /sys and /dev/vfio.")
		}
	}
	return gpu, nil
}

// resetFiles returns the sysfs files that reset a group's devices. Not every device has such a file.
func (p Pool) resetFiles(gpu vm.GPU) (files []string) {
	for _, address := range gpu.Devices {
		if file := p.sysfsPath(address, "reset"); unix.Access(file, unix.F_OK) == nil {
			files = append(files, file)
		}
	}
	return files
}

// Reset resets a group's devices for their next owner. It fails if a program is using the group.
func (p Pool) Reset(gpu vm.GPU) error {
	err := p.reset(gpu)
	if errors.Is(err, errInUse) {
		return api.Errorf(api.CodeInsufficientGPU, "another program on this host is using the GPU %s", gpu.Devices[0]).
			WithHint("End it, or take the GPU out of %s. Two daemons cannot share one.", Variable)
	}
	if err != nil {
		return unsupported("cannot reset the GPU %s: %v", gpu.Devices[0], err).
			WithHint("Look at the host's `dmesg`. Some devices recover only at a restart of the host.")
	}
	return nil
}

var errInUse = errors.New("the group is in use")

func (p Pool) reset(gpu vm.GPU) error {
	// Only one process can have the group's node open. Holding it ensures that no other program's
	// machine is reset.
	node, err := os.OpenFile(filepath.Join(p.Root, gpu.Node()), os.O_RDWR, 0)
	if errors.Is(err, unix.EBUSY) {
		return errInUse
	}
	if err != nil {
		return err
	}
	defer node.Close()
	for _, file := range p.resetFiles(gpu) {
		if err := os.WriteFile(file, []byte("1"), 0); err != nil {
			return err
		}
	}
	return nil
}
