package qemu

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// Commits depend on everything in this file that a guest can see. To change any of it, add a layout
// version, and keep loading the commits of the earlier versions.
const (
	layoutVersion = 1
	machineType   = "pc-q35-7.2"

	// The emulated CPU has the features of x86-64-v3, which many binaries need. They are spelled
	// out so that no QEMU upgrade changes CPUID under a running guest. Without xsaveopt, QEMU 7.2
	// refuses to turn XSAVE on, and the kernel hangs.
	emulatedCPUName = "qemu64-x86-64-v3"
	emulatedCPU     = "qemu64-v1,enforce=on,svm=off,ssse3=on,sse4.1=on,sse4.2=on,popcnt=on,cx16=on,lahf-lm=on," +
		"avx=on,avx2=on,bmi1=on,bmi2=on,f16c=on,fma=on,abm=on,movbe=on,xsave=on,xsaveopt=on," +
		"aes=on,pclmulqdq=on,rdrand=on,rdtscp=on,fsgsbase=on,arat=on"
	kvmCPU = "host,vmx=off,svm=off"
)

// LowMemory implements vm.Driver. The q35 machine keeps all memory below 4 GiB if there is less
// than 2.75 GiB, and otherwise only the first 2 GiB.
func (d *Driver) LowMemory(booted int64) int64 {
	const splitFrom = 0xb000_0000
	if booted >= splitFrom {
		return 2 << 30
	}
	return booted
}

// backing says what a VM's RAM, disk and ports are on the host. The guest sees no difference
// between backings.
type backing struct {
	// memory is the -object argument for the memory that the guest booted with.
	memory string
	// disk is the path of the disk.
	disk string
	// network is a -netdev argument. If it is empty, the guest's frames go to cardFD.
	network string
	// These are QEMU's descriptors for the sockets of its monitor, the agent's port and the network
	// card.
	qmpFD, linkFD, cardFD int
}

// backendID names the backend of the nth region of RAM. Region 0 is the memory that the guest
// booted with.
func backendID(n int) string { return "ram" + strconv.Itoa(n) }

// dimmID names the memory module of the nth region of RAM, counting from 1.
func dimmID(n int) string { return "dimm" + strconv.Itoa(n) }

// privateFile returns a backend for the nth region of RAM that maps a file privately.
func privateFile(n int, path string, size int64) string {
	return fmt.Sprintf("memory-backend-file,id=%s,size=%d,mem-path=%s,share=off,reserve=off,dump=off", backendID(n), size, path)
}

// processor returns the arguments of -accel and -cpu.
func (d *Driver) processor(shape api.Shape) (accel, cpu string) {
	const emulator = "tcg,thread=multi,tb-size=256"
	switch {
	case d.emulated() && shape.Nested:
		return emulator, strings.Replace(emulatedCPU, "svm=off", "svm=on,npt=on", 1)
	case d.emulated():
		return emulator, emulatedCPU
	case shape.Nested:
		return "kvm", "host"
	default:
		return "kvm", kvmCPU
	}
}

// machineArgs returns the command line that a boot and a load share.
func (d *Driver) machineArgs(shape api.Shape, added []int64, b backing) []string {
	accel, cpu := d.processor(shape)
	booted, room := vm.MemoryLayout(shape, added)
	memory := fmt.Sprintf("%dB", booted)
	if room > 0 {
		memory += fmt.Sprintf(",slots=%d,maxmem=%dB", vm.MemorySlots, booted+room)
	}
	args := []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-S",
		"-machine", machineType + ",memory-backend=ram0,suppress-vmdesc=on," +
			"smm=off,sata=off,smbus=off,usb=off,vmport=off,i8042=off,mem-merge=off",
		"-accel", accel, "-cpu", cpu,
		// Spare vCPUs exist from the start, offline, since hot-adding one is not reliable.
		"-smp", fmt.Sprintf("%[1]d,sockets=1,cores=%[1]d,threads=1", shape.MaxVCPU),
		"-m", memory, "-object", b.memory,
		"-global", "migration.send-configuration=off",
		"-serial", "stdio",
		"-chardev", fmt.Sprintf("socket,id=qmp,fd=%d", b.qmpFD), "-mon", "chardev=qmp,mode=control",
		// The disk must not use O_DIRECT, which would write the guest's RAM through pinned pages.
		// The host's kernel would not report those pages as dirty.
		"-blockdev", "driver=file,node-name=disk,locking=off,aio=threads," +
			"cache.direct=off,cache.no-flush=on,discard=unmap,filename=" + b.disk,
		// The devices are legacy virtio. A modern device saves and loads 1,024 queues, which took
		// most of the time of a pause and of a load.
		"-device", "virtio-blk-pci,addr=1,drive=disk,num-queues=1,disable-modern=on,rerror=stop,werror=stop",
		"-device", "virtio-serial-pci,addr=2,max_ports=2,disable-modern=on",
		"-chardev", fmt.Sprintf("socket,id=link,fd=%d", b.linkFD),
		"-device", "virtserialport,nr=1,chardev=link,name=" + guestproto.PortName,
		"-netdev", cmp.Or(b.network, fmt.Sprintf("dgram,local.type=fd,local.str=%d", b.cardFD)) + ",id=net",
		"-device", fmt.Sprintf("virtio-net-pci,addr=3,netdev=net,mac=%s,host_mtu=%d,"+
			"rx_queue_size=1024,guest_announce=off,disable-modern=on,romfile=",
			net.HardwareAddr(guestproto.GuestMAC[:]), guestproto.MTU),
	}
	for slot, size := range added {
		n := slot + 1
		args = append(args,
			"-object", privateFile(n, jail.Added(n), size),
			"-device", fmt.Sprintf("pc-dimm,id=%s,memdev=%s,slot=%d", dimmID(n), backendID(n), slot),
		)
	}
	return args
}

func (d *Driver) emulated() bool { return d.info.Fingerprint.Accelerator == api.AcceleratorEmulation }

// bootArgs returns the further arguments for booting a kernel.
func (d *Driver) bootArgs(shape api.Shape) []string {
	line := vm.KernelArgs(shape)
	if d.emulated() {
		// An emulated guest reads the host's time stamp counter, but runs too unsteadily to measure
		// the counter's rate.
		line += fmt.Sprintf(" tsc=reliable tsc_early_khz=%d mitigations=off", hostTSCKHz())
	}
	if d.emulated() && d.major < 8 {
		// Before QEMU 8, the emulated cmpxchg16b can leave garbage in the flags, which an interrupt
		// turns into a double fault. The kernel's allocator would run that instruction at every
		// call.
		line += " clearcpuid=cx16"
	}
	return []string{"-kernel", vm.KernelFile, "-initrd", vm.InitramfsFile, "-append", line}
}
