package contract

import (
	"testing"

	"github.com/ramet-vm/ramet/internal/machine/vm"
)

func TestAGuestGrowsAndItsForksToo(t *testing.T) {
	g := spawn(t, small)
	shape := small
	shape.VCPU, shape.MemoryBytes, shape.DiskBytes = 2, small.MemoryBytes+vm.MemoryStep, diskBytes+1<<30
	g.sh(`echo 5000 >/proc/sys/user/max_pid_namespaces; mount -t tmpfs -o size=20%,noexec none /mnt
		mount -t tmpfs -o size=100M none /media`)
	check(t, g.Grow(t.Context(), shape))
	// Each figure is a share of the memory, in percent. A thread counts as 128 KiB.
	const limits = `kib=$(awk '/MemTotal/ {print $2}' /proc/meminfo)
		for size in $(df --output=size /dev/shm /dev /mnt | tail -3) $(($(</proc/sys/kernel/threads-max) * 128)) $(($(ulimit -u) * 256)); do
			printf '%d ' $(((100 * size + kib / 2) / kib))
		done`
	equal(t, "what follows the memory", g.sh(limits), "50 50 20 100 100 ")
	equal(t, "what the user set",
		g.sh("echo $(</proc/sys/user/max_pid_namespaces) $(df -h --output=size /media | tail -1) $(grep -c '/mnt .*noexec' /proc/mounts)"),
		"5000 100M 1")
	// A program's pages come from the added memory first.
	const look = `echo $(nproc) $(blockdev --getsize64 /dev/vda); md5sum /dev/shm/f
		awk '/^Node/ {zone = $4} zone == "Movable" && /present/ {print $2} zone == "Movable" && /nr_zone_inactive_anon|nr_zone_active_anon/ {used += $2} END {print (used >= 64)}' /proc/zoneinfo`
	g.sh("head -c 1M /dev/urandom >/dev/shm/f")
	want := g.sh(look)
	equal(t, want, want[:14]+want[len(want)-7:], "2 11811160064\n32768\n1")
	g.verifyMemory()
	grown := g.commit()
	g.Kill()

	g = fork(t, grown)
	equal(t, "in a fork", g.sh(look), want)
	g.sh("head -c 1M /dev/urandom >/dev/shm/g")
	g.verifyMemory()
}
