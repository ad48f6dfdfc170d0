package admission

import (
	"fmt"
	"testing"

	"github.com/docker/go-units"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

const mib, gib = units.MiB, units.GiB

func hostOf(cores int, total, free int64) *Host {
	h := &Host{
		cfg:        Config{Overcommit: Overcommit{CPU: 4, Memory: 2}},
		readMemory: func() (int64, int64, error) { return total, free, nil },
		seats:      map[*Seat]struct{}{},
	}
	for cpu := range cores {
		h.cpus = append(h.cpus, cpu)
	}
	return h
}

// reserve takes seats for an org that has no quotas.
func reserve(t *testing.T, h *Host, shape api.Shape, count int) ([]*Seat, error) {
	return h.NewBudget(SingleHost{}, func() int64 { return 0 }).Reserve(t.Context(), shape, count)
}

func TestAdmission(t *testing.T) {
	for _, c := range []struct {
		shape api.Shape
		count int
		code  api.Code
		about string
	}{
		{api.Shape{VCPU: 1, MemoryBytes: 5 * gib}, 1, api.CodeInsufficientMemory, "only 4GiB"},
		{api.Shape{VCPU: 1, MemoryBytes: mib}, 6, api.CodeInsufficientMemory, "starting 6 more"},
		{api.Shape{VCPU: 1, MemoryBytes: 3 * gib}, 3, api.CodeInsufficientMemory, "2 times"},
		{api.Shape{VCPU: 3, MemoryBytes: gib}, 3, api.CodeInsufficientCPU, "4 times"},
		{api.Shape{VCPU: 1, MemoryBytes: gib, Dedicated: true}, 2, api.CodeInsufficientCPU, "stays shared"},
	} {
		host := hostOf(2, 4*gib, 5*startMemory)
		_, err := reserve(t, host, c.shape, c.count)
		faulttest.WantRefusal(t, err, c.code, c.about)
		// A refusal keeps nothing, so all of the host can still be promised.
		seats, err := reserve(t, host, api.Shape{VCPU: 4, MemoryBytes: 4 * gib}, 2)
		faulttest.Must(t, err)
		faulttest.WantRefusal(t, seats[0].Grow(t.Context(), api.Shape{VCPU: 5, MemoryBytes: 4 * gib}), api.CodeInsufficientCPU, "9 vCPUs")
		seats[1].Release()
		faulttest.Must(t, seats[0].Grow(t.Context(), api.Shape{VCPU: 8, MemoryBytes: 4 * gib}))
	}
}

func TestDedicatedCoresAreNobodyElses(t *testing.T) {
	host, pinned := hostOf(4, 8*gib, 8*gib), map[string][]int{}
	start := func(name string, shape api.Shape) *Seat {
		seats, err := reserve(t, host, shape, 1)
		faulttest.Must(t, err)
		seats[0].Occupy(func(cpus []int) { pinned[name] = cpus })
		return seats[0]
	}
	want := func(text string) {
		t.Helper()
		if fmt.Sprint(pinned) != text {
			t.Errorf("got %v, want %s", pinned, text)
		}
	}
	start("a", api.Shape{VCPU: 2})
	own := start("b", api.Shape{VCPU: 1, Dedicated: true})
	want("map[a:[0 1 2] b:[3]]")
	faulttest.Must(t, own.Grow(t.Context(), api.Shape{VCPU: 2, Dedicated: true}))
	start("c", api.Shape{VCPU: 1})
	want("map[a:[0 1] b:[3 2] c:[0 1]]")
	delete(pinned, "b")
	own.Release()
	want("map[a:[0 1 2 3] c:[0 1 2 3]]")
}
