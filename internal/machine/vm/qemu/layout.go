package qemu

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// Everything in this file that a guest can see is frozen into commits. To
// change it, add a layout version and keep this one for loading.
const (
	layoutVersion = 1
	machineType   = "pc-q35-7.2"

	// x86-64-v3, which many binaries need, spelled out so that no QEMU upgrade
	// changes CPUID under a running guest. Without xsaveopt, QEMU 7.2 refuses to
	// turn XSAVE on, and the kernel hangs.
	emulatedCPUName = "qemu64-x86-64-v3"
	emulatedCPU     = "qemu64-v1,enforce=on,svm=off,ssse3=on,sse4.1=on,sse4.2=on,popcnt=on,cx16=on,lahf-lm=on,avx=on,avx2=on," +
		"bmi1=on,bmi2=on,f16c=on,fma=on,abm=on,movbe=on,xsave=on,xsaveopt=on,aes=on,pclmulqdq=on,rdrand=on,rdtscp=on,fsgsbase=on,arat=on"
	kvmCPU = "host,vmx=off,svm=off"
)

// LowMemory implements vm.Driver, with the rule of the q35 machine.
func (d *Driver) LowMemory(booted int64) int64 {
	if booted >= 0xb000_0000 {
		return 2 << 30
	}
	return booted
}

// backing says what a VM's RAM, disk and ports are on the host. The guest sees
// no difference.
type backing struct {
	memory          string // a -object, for what it booted with
	disk            string // a path
	network         string // a -netdev; if it is empty, card is used
	qmp, link, card int    // descriptors
}

// backendID and dimmID name the nth region of RAM, which from 1 on is a module.
func backendID(n int) string { return "ram" + strconv.Itoa(n) }
func dimmID(n int) string    { return "dimm" + strconv.Itoa(n) }

func privateFile(n int, path string, size int64) string {
	return fmt.Sprintf("memory-backend-file,id=%s,size=%d,mem-path=%s,share=off,reserve=off,dump=off", backendID(n), size, path)
}

// machineArgs returns the command line that a boot and a load share.
func (d *Driver) machineArgs(shape api.Shape, added []int64, b backing) []string {
	accel, cpu := "kvm", kvmCPU
	switch {
	case d.emulated():
		if accel, cpu = "tcg,thread=multi,tb-size=256", emulatedCPU; shape.Nested {
			cpu = strings.Replace(cpu, "svm=off", "svm=on,npt=on", 1)
		}
	case shape.Nested:
		cpu = "host"
	}
	booted, room := vm.Room(shape, added)
	memory := fmt.Sprintf("%dB", booted)
	if room > 0 {
		memory += fmt.Sprintf(",slots=%d,maxmem=%dB", vm.MemorySlots, booted+room)
	}
	args := []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-S",
		"-machine", machineType + ",memory-backend=ram0,suppress-vmdesc=on,smm=off,sata=off,smbus=off,usb=off,vmport=off,i8042=off,mem-merge=off",
		"-accel", accel, "-cpu", cpu,
		// Spare vCPUs exist from the start, offline, since hot-adding one is not reliable.
		"-smp", fmt.Sprintf("%[1]d,sockets=1,cores=%[1]d,threads=1", shape.MaxVCPU),
		"-m", memory, "-object", b.memory,
		"-global", "migration.send-configuration=off",
		"-serial", "stdio",
		"-chardev", fmt.Sprintf("socket,id=qmp,fd=%d", b.qmp), "-mon", "chardev=qmp,mode=control",
		// Never O_DIRECT: it would write the guest's RAM through pinned pages,
		// which the dirty set misses.
		"-blockdev", "driver=file,node-name=disk,locking=off,aio=threads,cache.direct=off,cache.no-flush=on,discard=unmap,filename=" + b.disk,
		// Legacy virtio: a modern device saves 1,024 queues, which were most of a pause and of a load.
		"-device", "virtio-blk-pci,addr=1,drive=disk,num-queues=1,disable-modern=on,rerror=stop,werror=stop",
		"-device", "virtio-serial-pci,addr=2,max_ports=2,disable-modern=on",
		"-chardev", fmt.Sprintf("socket,id=link,fd=%d", b.link),
		"-device", "virtserialport,nr=1,chardev=link,name=" + guestproto.PortName,
		"-netdev", cmp.Or(b.network, fmt.Sprintf("socket,fd=%d", b.card)) + ",id=net",
		"-device", fmt.Sprintf("virtio-net-pci,addr=3,netdev=net,mac=%s,host_mtu=%d,rx_queue_size=1024,guest_announce=off,disable-modern=on,romfile=",
			net.HardwareAddr(guestproto.GuestMAC[:]), guestproto.MTU),
	}
	for slot, size := range added {
		n := slot + 1
		args = append(args, "-object", privateFile(n, jail.Added(n), size), "-device", fmt.Sprintf("pc-dimm,id=%s,memdev=%s,slot=%d", dimmID(n), backendID(n), slot))
	}
	return args
}

func (d *Driver) emulated() bool { return d.info.Fingerprint.Accelerator == api.AcceleratorEmulation }

func (d *Driver) bootArgs(shape api.Shape) []string {
	line := vm.KernelArgs(shape)
	if d.emulated() {
		// An emulated guest reads the host's counter, and is too unsteady to
		// measure its rate.
		line += fmt.Sprintf(" tsc=reliable tsc_early_khz=%d mitigations=off", hostTSCKHz())
	}
	if d.emulated() && d.major < 8 {
		// Its cmpxchg16b can leave garbage in the flags, which an interrupt turns into
		// a double fault. The kernel's allocator would run one at every call.
		line += " clearcpuid=cx16"
	}
	return []string{"-kernel", vm.KernelFile, "-initrd", vm.InitramfsFile, "-append", line}
}

func rdtsc() uint64

func hostTSCKHz() uint64 {
	// sample reads both clocks at one instant, as nearly as a busy host allows.
	sample := func() (at time.Time, ticks uint64) {
		best := ^uint64(0)
		for range 16 {
			before, now, after := rdtsc(), time.Now(), rdtsc()
			if after-before < best {
				best, at, ticks = after-before, now, before
			}
		}
		return at, ticks
	}
	start, first := sample()
	time.Sleep(20 * time.Millisecond)
	end, last := sample()
	return uint64(float64(last-first) / end.Sub(start).Seconds() / 1000)
}
