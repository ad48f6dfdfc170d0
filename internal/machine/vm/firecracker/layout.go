package firecracker

import (
	"net"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// Everything in this file is frozen into commits, the name of the vsock's socket
// too. To change it, raise the version and go on loading this one.
const (
	layoutVersion = 1
	// offlineLayout lacks the network card, for a host that cannot give it a TAP.
	offlineLayout = 2
	vsockSocket   = "vsock"

	mib = 1 << 20
)

// MemorySize implements vm.Driver. The room for more memory is a region from the start.
func (d *Driver) MemorySize(shape api.Shape, added ...int64) int64 {
	booted, room := vm.Room(shape, added)
	return booted + room
}

// LowMemory implements vm.Driver. The last GiB is for devices.
func (d *Driver) LowMemory(booted int64) int64 { return min(booted, 3<<30) }

// cpuAndMemory gives a machine all its vCPUs, as none can be added. The spare ones stay offline.
func cpuAndMemory(shape api.Shape) []put {
	hide := func(leaf string, bit int) object {
		bitmap := "0b" + strings.Repeat("x", 31-bit) + "0" + strings.Repeat("x", bit)
		return object{"leaf": leaf, "subleaf": "0x0", "flags": 0, "modifiers": []object{{"register": "ecx", "bitmap": bitmap}}}
	}
	return []put{
		{"/machine-config", object{"vcpu_count": shape.MaxVCPU, "mem_size_mib": shape.MemoryBytes / mib, "track_dirty_pages": true}},
		// VMX and SVM, since a snapshot leaves out the state of a nested VM.
		{"/cpu-config", object{"cpuid_modifiers": []object{hide("0x1", 5), hide("0x80000001", 2)}}},
	}
}

var instanceStart = put{"/actions", object{"action_type": "InstanceStart"}}

func bootCalls(shape api.Shape, disk string, tap bool) []put {
	// A reboot through the keyboard controller, which does nothing else, ends Firecracker.
	args := vm.KernelArgs(shape) + " reboot=k i8042.noaux i8042.nomux i8042.nokbd " + guestproto.VsockVariable + "=1"
	calls := append(cpuAndMemory(shape),
		put{"/boot-source", object{"kernel_image_path": vm.KernelFile, "initrd_path": vm.InitramfsFile, "boot_args": args}},
		// Sync has no I/O in flight at a pause. Unsafe only drops flushes: what
		// makes a disk durable is a commit.
		put{"/drives/disk", object{
			"drive_id": "disk", "path_on_host": disk, "is_root_device": false, "is_read_only": false, "io_engine": "Sync", "cache_type": "Unsafe",
		}},
		put{"/vsock", object{"guest_cid": 3, "uds_path": vsockSocket}},
	)
	if tap {
		calls = append(calls, put{"/network-interfaces/net", object{
			"iface_id": "net", "host_dev_name": jail.Tap, "guest_mac": net.HardwareAddr(guestproto.GuestMAC[:]).String(),
		}})
	}
	if _, room := vm.Room(shape, nil); room > 0 {
		calls = append(calls, put{"/hotplug/memory", object{"total_size_mib": room / mib, "slot_size_mib": vm.MemoryStep / mib}})
	}
	return append(calls, instanceStart)
}
