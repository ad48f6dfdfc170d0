package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
)

func TestARebootKeepsTheBranchAndItsDisk(t *testing.T) {
	h := newFastHost(t)
	b := h.ok("spawn")
	h.refused(api.CodeInterrupted, "rebooted", "exec", b, "--", "echo kept >/f; touch /dev/shm/lost; echo before; reboot")
	equal(t, "after it", h.sh(b, "echo $(</f) $HOSTNAME /dev/shm/*"), "kept "+b+" /dev/shm/*")
	equal(t, "its commit", len(asJSON[[]api.Commit](h, "log", b, "--kind", "boot")), 1)
	equal(t, "its output", strings.HasPrefix(h.ok("replay", b), "before\nkept"), true)
}

func TestSystemdAndLoopDevices(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn", "--init")
	// On a busy host, the last services may still be starting.
	const awaitInit = "cat /proc/1/comm; systemctl start multi-user.target && systemctl is-active systemd-journald"
	equal(t, "init", h.sh(b, awaitInit), "systemd\nactive")
	h.sh(b, `printf '[Service]\nExecStart=/bin/sleep 1d\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/own.service
		systemctl enable --now own`)
	equal(t, "a loop device",
		h.sh(b, "truncate -s 8M /f; mkswap -q /f; mount -t tmpfs none /mnt; losetup -f --show /f"), "/dev/loop0")
	h.ok("sleep", b)
	fork := h.ok("fork", b)
	equal(t, "a service in a fork", h.sh(fork, "systemctl is-active own"), "active")

	// The rest is only for the soak, since systemd takes long to start.
	if !*soak {
		return
	}
	// The command may or may not end before the guest goes down.
	h.ramet("exec", fork, "--", "reboot")
	eventually(t, "it has booted", func() bool { return asJSON[api.Commit](h, "show", h.show(fork).Head).Kind == api.KindBoot })
	equal(t, "after a reboot",
		h.sh(fork, "systemctl start multi-user.target; systemctl is-active own; mountpoint -q /mnt || echo fresh"),
		"active\nfresh")
}

func TestANestedVMLivesOnInAFork(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn", "--nested")
	// A VM inside that adds 1 to a register each time it is run.
	id := h.ok("exec", b, "--detach", "--", "python3", "-uc", `
import ctypes, fcntl, mmap, os, struct
kvm = os.open("/dev/kvm", os.O_RDWR)
vm = fcntl.ioctl(kvm, 0xAE01)
rom = mmap.mmap(-1, 4096)
rom[0xFF0:0xFF6] = bytes([0xFE, 0xC0, 0xE6, 0x10, 0xEB, 0xFA])  # inc al; out 0x10, al; jmp back
fcntl.ioctl(vm, 0x4020AE46, struct.pack("IIQQQ", 0, 0, 0xFFFFF000, 4096, ctypes.addressof(ctypes.c_char.from_buffer(rom))))
cpu = fcntl.ioctl(vm, 0xAE41)
run = mmap.mmap(cpu, fcntl.ioctl(kvm, 0xAE04))
os.mkfifo("/go")
for i in range(2):
    fcntl.ioctl(cpu, 0xAE80)
    print("count", run[struct.unpack_from("Q", run, 40)[0]])
    i or open("/go").read()`)
	h.awaitOutput(b, "count 1")
	h.ok("sleep", b)
	fork := h.ok("fork", b)
	h.sh(fork, "echo >/go")
	equal(t, "its output", h.ramet("attach", fork, id), result{stdout: "count 1\ncount 2\n"})
}

func TestResize(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	pid := h.sh(b, "sleep 1d & echo $!")
	h.ok("resize", b, "--memory", "3gb", "--vcpu", "2")
	h.ok("resize", b, "--vcpu", "4", "--memory", "8GiB", "--disk", "80G")
	const measure = `echo $(nproc) $(free -g | awk '/Mem/ {print $2}') $(($(df --output=size -BG / | tail -1 | tr -dc 0-9) / 10))`
	for _, branch := range []string{b, h.ok("fork", b)} {
		equal(t, "four times as large", h.sh(branch, "kill -0 "+pid+" && "+measure), "4 7 7")
		equal(t, "its shape", h.show(branch).Shape,
			api.Shape{VCPU: 4, MaxVCPU: 4, MemoryBytes: 8 << 30, MaxMemoryBytes: 8 << 30, DiskBytes: 80 << 30})
	}
	equal(t, "an earlier commit", h.sh(h.ok("fork", b+"~3"), measure), "1 1 2")
	h.sh(b, "echo unsynced >/f")
	equal(t, "scaled down", h.sh(h.ok("fork", b, "--cold", "--vcpu", "1", "--memory", "512M"), "cat /f; "+measure),
		"unsynced\n1 0 7")
}

func TestAShapeNeitherShrinksNorPassesItsCeiling(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn")
	h.ok("resize", b, "--vcpu", "4", "--memory", "3G", "--disk", "80G")
	h.refused(api.CodeInvalidShape, "ceiling", "resize", b, "--vcpu", "5")
	h.refused(api.CodeInvalidShape, "shrink", "resize", b, "--memory", "1G")
	h.refused(api.CodeInvalidShape, "shrink", "fork", b, "--cold", "--disk", "20G")
	h.refused(api.CodeInvalidShape, "cold", "fork", b, "--vcpu", "1")
}

func TestAdmissionRefusesTheVCPUsThatTheHostLacks(t *testing.T) {
	heavy(t)
	cores := runtime.NumCPU()
	h := newFakeHost(t, fmt.Sprint("RAMET_OVERCOMMIT_CPU=", 2.5/float64(cores)))
	b := h.ok("spawn")
	h.refused(api.CodeInsufficientCPU, "3 vCPUs", "fork", b, "-n", "2")
	h.refused(api.CodeInsufficientCPU, "3 vCPUs", "resize", b, "--vcpu", "3")
	h.refused(api.CodeInsufficientCPU, "dedicated", "spawn", "--dedicated", "--vcpu", fmt.Sprint(min(cores, 32)))
	equal(t, "all or none", h.countVMs(), 1)
}

func TestADedicatedMachineHasACoreOfItsOwn(t *testing.T) {
	heavy(t)
	cores := runtime.NumCPU()
	if cores < 2 {
		t.Skip("one core cannot be dedicated")
	}
	h := newHost(t, noSpares)
	h.ok("spawn")
	shared := h.vmms()[0]

	own := h.ok("spawn", "--dedicated")
	affinity := func(pid int) (set unix.CPUSet) {
		check(t, unix.SchedGetaffinity(pid, &set))
		return set
	}
	for _, pid := range h.vmms() {
		set := affinity(pid)
		others := affinity(shared)
		equal(t, "cores", set.Count(), map[bool]int{true: cores - 1, false: 1}[pid == shared])
		equal(t, "apart", pid == shared || set[0]&others[0] == 0, true)
	}
	h.ok("sleep", own)
	set := affinity(shared)
	equal(t, "given back", set.Count(), cores)
}

func TestIdleSleepExpiryAndUsage(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn", "--idle", "2s", "--label", "team=a")
	equal(t, "a long command", h.sh(b, "sleep 10; echo ok"), "ok")
	command := asJSON[[]api.Commit](h, "log", b, "--kind", "exec")[0]
	equal(t, "with no sleep in it", asJSON[api.Commit](h, "show", command.ID+"^").Kind, api.KindSpawn)
	asleep := func() bool { return h.show(b).State == api.StateHibernated }
	eventually(t, "it sleeps", asleep)
	h.ok("set", b, "--idle", "200ms")
	equal(t, "a setting wakes nothing", asleep(), true)
	// The pauses lie around the idle limit, so commands meet the sleep at different points.
	for i := range 8 {
		h.sh(b, "echo x >>/ran")
		time.Sleep(time.Duration(160+10*i) * time.Millisecond)
	}
	equal(t, "each ran once", strings.Count(h.sh(b, "cat /ran"), "x"), 8)
	eventually(t, "it sleeps again", asleep)

	usage := func(args ...string) api.UsageReport { return asJSON[api.UsageReport](h, "usage", args...) }
	slept := usage("--label", "team=a").Total
	equal(t, fmt.Sprint(slept), slept.ActiveSeconds > 10 && slept.GiBHours == 2*slept.VCPUHours, true)
	forks := strings.Fields(h.ok("fork", b, "-n", "2", "--label", "team=b", "--idle", "never"))
	earlier := usage("--label", "team=b").Total.ActiveSeconds
	equal(t, "it counts while resident", earlier < usage("--label", "team=b").Total.ActiveSeconds, true)
	h.ok("sleep", "--label", "team=b")
	equal(t, "VMs", h.countVMs(), 0)

	h.ok("set", forks[0], "--expire", "1s")
	h.restart()
	eventually(t, "it expires", func() bool { return h.show(forks[0]).State == api.StateReleased })
	h.ok("release", "--label", "team=a")
	equal(t, "left", asJSON[[]api.Branch](h, "ls")[0].ID, forks[1])
	h.ok("gc")
	equal(t, "it outlives a sleep, a restart and a release", usage("--label", "team=a").Total, slept)
	equal(t, "by a label",
		fmt.Sprint(len(usage("--by", "team", "--label", "team=b").Items), len(usage("--label", "team=b").Items)), "1 2")
	priced := asJSON[struct{ Total struct{ Cost float64 } }](h, "usage", "--label", "team=a", "--vcpu-rate", "$2",
		"--gib-rate", "1")
	equal(t, "its cost", priced.Total.Cost, 4*slept.VCPUHours)
}
