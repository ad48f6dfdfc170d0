package contract

import (
	"testing"

	"github.com/ramet-vm/ramet/internal/machine/vm"
)

func TestAGuestGrowsAndItsForksToo(t *testing.T) {
	g := spawn(t, small)
	shape := small
	shape.VCPU, shape.MemoryBytes, shape.DiskBytes = 2, small.MemoryBytes+vm.MemoryStep, diskBytes+1<<30
	check(t, g.Grow(t.Context(), shape))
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
