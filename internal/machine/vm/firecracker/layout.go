package firecracker

import (
	"net"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// Commits depend on everything in this file, even the name of the vsock's socket. To change any of
// it, add a layout version, and keep loading the commits of the earlier versions.
const (
	layoutVersion = 1
	// offlineLayout lacks the network card, for a host that cannot give it a TAP.
	offlineLayout = 2
	vsockSocket   = "vsock"

	mib = 1 << 20
)

// MemorySize implements vm.Driver. Firecracker maps the whole range for pluggable memory from the
// start, so the memory file covers that range too.
func (d *Driver) MemorySize(shape api.Shape, added ...int64) int64 {
	booted, room := vm.MemoryLayout(shape, added)
	return booted + room
}

// LowMemory implements vm.Driver. The last GiB below 4 GiB is kept for devices.
func (d *Driver) LowMemory(booted int64) int64 { return min(booted, 3<<30) }

// cpuAndMemory returns the requests that configure a machine's vCPUs and memory. Firecracker cannot
// add a vCPU later, so the machine gets its maximum now, and the guest leaves the extra vCPUs
// offline.
func cpuAndMemory(shape api.Shape) []put {
	// The guest must not run VMs of its own, because a snapshot leaves out their state.
	hideVMX := clearCPUIDBit("0x1", 5)
	hideSVM := clearCPUIDBit("0x80000001", 2)
	return []put{
		{"/machine-config", object{
			"vcpu_count":        shape.MaxVCPU,
			"mem_size_mib":      shape.MemoryBytes / mib,
			"track_dirty_pages": true,
		}},
		{"/cpu-config", object{"cpuid_modifiers": []object{hideVMX, hideSVM}}},
	}
}

// clearCPUIDBit returns a modifier that clears one bit of ECX in a CPUID leaf.
func clearCPUIDBit(leaf string, bit int) object {
	bitmap := "0b" + strings.Repeat("x", 31-bit) + "0" + strings.Repeat("x", bit)
	return object{"leaf": leaf, "subleaf": "0x0", "flags": 0, "modifiers": []object{{"register": "ecx", "bitmap": bitmap}}}
}

var instanceStart = put{"/actions", object{"action_type": "InstanceStart"}}

// bootCalls returns the requests that configure a new machine and boot it.
func bootCalls(shape api.Shape, disk string, tap bool) []put {
	// The guest reboots through the keyboard controller, which makes Firecracker exit. The
	// controller has no other use.
	args := vm.KernelArgs(shape) + " reboot=k i8042.noaux i8042.nomux i8042.nokbd " + guestproto.VsockVariable + "=1"
	calls := append(cpuAndMemory(shape),
		put{"/boot-source", object{"kernel_image_path": vm.KernelFile, "initrd_path": vm.InitramfsFile, "boot_args": args}},
		// The Sync engine has no I/O in flight during a pause. The Unsafe cache only ignores
		// flushes, which is harmless because a commit is what makes a disk durable.
		put{"/drives/disk", object{
			"drive_id":       "disk",
			"path_on_host":   disk,
			"is_root_device": false,
			"is_read_only":   false,
			"io_engine":      "Sync",
			"cache_type":     "Unsafe",
		}},
		put{"/vsock", object{"guest_cid": 3, "uds_path": vsockSocket}},
	)
	if tap {
		calls = append(calls, put{"/network-interfaces/net", object{
			"iface_id": "net", "host_dev_name": jail.Tap, "guest_mac": net.HardwareAddr(guestproto.GuestMAC[:]).String(),
		}})
	}
	if _, room := vm.MemoryLayout(shape, nil); room > 0 {
		calls = append(calls, put{"/hotplug/memory", object{"total_size_mib": room / mib, "slot_size_mib": vm.MemoryStep / mib}})
	}
	return append(calls, instanceStart)
}
