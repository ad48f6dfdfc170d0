package admission

import (
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// otherHosts is an OtherHosts whose answer a test sets.
type otherHosts struct {
	used api.Resources
	err  error
}

func (o *otherHosts) UsedElsewhere(context.Context) (api.Resources, error) { return o.used, o.err }

func storesNothing() int64 { return 0 }

// setDiskRoom leaves a host's disk so many bytes above its margin, or below it if room is negative.
func setDiskRoom(t *testing.T, h *Host, room int64) {
	// The free space of a folder that does not exist reads as a large constant.
	h.cfg.Space = &vfs.Space{Reserve: filepath.Join(t.TempDir(), "absent", "reserve")}
	h.cfg.MinFree.Disk = h.cfg.Space.Free() - room
}

func TestAQuotaCountsOnlyItsOwnOrgAndGrantsAllSeatsOrNone(t *testing.T) {
	host := hostOf(8, 64*gib, 64*gib)
	_, err := reserve(t, host, api.Shape{VCPU: 8, MemoryBytes: 8 * gib}, 1)
	faulttest.Must(t, err)
	budget := host.NewBudget(SingleHost{}, storesNothing)
	budget.SetQuota(api.Resources{VCPU: 4, MemoryBytes: 3 * gib})

	_, err = budget.Reserve(t.Context(), api.Shape{VCPU: 1, MemoryBytes: mib}, 5)
	faulttest.WantRefusal(t, err, api.CodeQuotaExceeded, "5 vCPUs, and its quota is 4")
	_, err = budget.Reserve(t.Context(), api.Shape{VCPU: 1, MemoryBytes: gib}, 4)
	faulttest.WantRefusal(t, err, api.CodeQuotaExceeded, "4GiB of memory")
	seats, err := budget.Reserve(t.Context(), api.Shape{VCPU: 1, MemoryBytes: gib}, 2)
	faulttest.Must(t, err)

	// A seat that grows counts once, in its new shape.
	faulttest.Must(t, seats[0].Grow(t.Context(), api.Shape{VCPU: 3, MemoryBytes: 2 * gib}))
	faulttest.WantRefusal(t, seats[1].Grow(t.Context(), api.Shape{VCPU: 2, MemoryBytes: gib}), api.CodeQuotaExceeded, "5 vCPUs")
	// A throwaway copy counts against no quota.
	_, err = host.Reserve(api.Shape{VCPU: 1, MemoryBytes: gib})
	faulttest.Must(t, err)
	if got, want := budget.UsedHere(), budget.Quota(); got != want {
		t.Errorf("the org uses %+v, want %+v", got, want)
	}
	if machines, load := host.Load(); machines != 4 || load != 12.0/64 {
		t.Errorf("the host has %d machines and the load %v, want 4 and 12/64", machines, load)
	}
}

func TestAQuotaIsForAllHostsTogether(t *testing.T) {
	others := &otherHosts{used: api.Resources{VCPU: 3}}
	budget := hostOf(8, 64*gib, 64*gib).NewBudget(others, storesNothing)
	budget.SetQuota(api.Resources{VCPU: 4})
	reserveOne := func() error {
		_, err := budget.Reserve(t.Context(), api.Shape{VCPU: 1}, 1)
		return err
	}
	faulttest.Must(t, reserveOne())
	faulttest.WantRefusal(t, reserveOne(), api.CodeQuotaExceeded, "5 vCPUs")

	*others = otherHosts{err: errors.New("the other hosts cannot be counted")}
	if err := reserveOne(); !errors.Is(err, others.err) {
		t.Errorf("a seat under a quota that cannot be checked: got %v", err)
	}
	if all, here := budget.Used(t.Context()).VCPU, budget.UsedHere().VCPU; all != 4 || here != 1 {
		t.Errorf("the org uses %d vCPUs, and %d here; want 4 and 1", all, here)
	}
	// Without a quota, the other hosts do not matter.
	budget.SetQuota(api.Resources{})
	faulttest.Must(t, reserveOne())
}

func TestNewWorkNeedsRoomOnTheDiskAndInTheQuota(t *testing.T) {
	host := hostOf(1, gib, gib)
	setDiskRoom(t, host, gib)
	budget := host.NewBudget(SingleHost{}, func() int64 { return 100 * mib })
	wantRoom := func(want int64) {
		t.Helper()
		faulttest.Must(t, budget.CheckStorage())
		if got := budget.Room(); got != want {
			t.Errorf("there is room for %d bytes, want %d", got, want)
		}
	}
	wantRoom(gib)
	budget.SetQuota(api.Resources{StoredBytes: 100*mib + 1})
	wantRoom(1)
	budget.SetQuota(api.Resources{StoredBytes: 100 * mib})
	faulttest.WantRefusal(t, budget.CheckStorage(), api.CodeQuotaExceeded, "stores 100MiB")
	faulttest.WantRefusal(t, budget.CheckGrowth(0), api.CodeQuotaExceeded, "stores 100MiB")
	budget.SetQuota(api.Resources{})
	setDiskRoom(t, host, -1)
	faulttest.WantRefusal(t, budget.CheckStorage(), api.CodeDiskFull, "new work needs")
}

func TestOnlyAMachineThatFillsTheDiskIsPutToSleep(t *testing.T) {
	host := hostOf(1, gib, gib)
	budget := host.NewBudget(SingleHost{}, storesNothing)
	setDiskRoom(t, host, gib)
	faulttest.Must(t, budget.CheckGrowth(gib))
	faulttest.WantRefusal(t, budget.CheckGrowth(gib+1), api.CodeDiskFull, "was hibernated")
	// A machine that has added little lives on, however full others have made the disk.
	setDiskRoom(t, host, -1)
	faulttest.Must(t, budget.CheckGrowth(64*mib))
}

func TestAHostRefusesWhatItLacksOrMustNotTake(t *testing.T) {
	host := hostOf(2, 4*gib, gib)
	host.cfg.Region = "north"
	faulttest.Must(t, host.CheckPlace(""))
	faulttest.Must(t, host.CheckPlace("north"))
	faulttest.WantRefusal(t, host.CheckPlace("south"), api.CodeNoHost, "south")
	host.SetDraining(true)
	faulttest.WantRefusal(t, host.CheckPlace(""), api.CodeUnavailable, "drained")

	host.cfg.MinFree.Memory = gib
	faulttest.Must(t, host.CheckMemory())
	host.cfg.MinFree.Memory++
	faulttest.WantRefusal(t, host.CheckMemory(), api.CodeInsufficientMemory, "a new command")
	faulttest.WantRefusal(t, host.Fits(api.Shape{VCPU: 1, MemoryBytes: mib, GPU: true}, 1), api.CodeHostUnsupported, "no GPU")
}

func TestSlowWakesHoldUpTheNextForTwoSecondsAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, err := NewHost(Config{})
		faulttest.Must(t, err)
		start := time.Now()
		cores := runtime.GOMAXPROCS(0)
		for range 2 * cores {
			end := host.AwaitWakeTurn(t.Context())
			end()
		}
		for range cores {
			defer host.AwaitWakeTurn(t.Context())()
		}
		if waited := time.Since(start); waited != 0 {
			t.Errorf("wakes that had a core waited for %v", waited)
		}
		defer host.AwaitWakeTurn(t.Context())()
		if waited := time.Since(start); waited != 2*time.Second {
			t.Errorf("the next wake waited for %v", waited)
		}
	})
}
