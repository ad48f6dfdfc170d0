package engine

import (
	"fmt"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func hostOf(cores int, total, free int64) *capacity {
	c := &capacity{ratio: Overcommit{CPU: 4, Memory: 2}, seats: map[*seat]struct{}{}, memory: func() (int64, int64, error) { return total, free, nil }}
	for cpu := range cores {
		c.cpus = append(c.cpus, cpu)
	}
	return c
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
		_, err := host.reserve(&budget{}, c.shape, c.count)
		wantRefusal(t, err, c.code, c.about)
		// A refusal keeps nothing, so all of the host can still be promised.
		seats, err := host.reserve(&budget{}, api.Shape{VCPU: 4, MemoryBytes: 4 * gib}, 2)
		must(t, err)
		wantRefusal(t, host.grow(seats[0], api.Shape{VCPU: 5, MemoryBytes: 4 * gib}), api.CodeInsufficientCPU, "9 vCPUs")
		host.release(seats[1])
		must(t, host.grow(seats[0], api.Shape{VCPU: 8, MemoryBytes: 4 * gib}))
	}
}

func TestDedicatedCoresAreNobodyElses(t *testing.T) {
	host, pinned := hostOf(4, 8*gib, 8*gib), map[string][]int{}
	start := func(name string, shape api.Shape) *seat {
		seats, err := host.reserve(&budget{}, shape, 1)
		must(t, err)
		host.occupy(seats[0], func(cpus []int) { pinned[name] = cpus })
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
	must(t, host.grow(own, api.Shape{VCPU: 2, Dedicated: true}))
	start("c", api.Shape{VCPU: 1})
	want("map[a:[0 1] b:[3 2] c:[0 1]]")
	delete(pinned, "b")
	host.release(own)
	want("map[a:[0 1 2 3] c:[0 1 2 3]]")
}

func TestAResizeCanBeRepeated(t *testing.T) {
	req := api.ResizeRequest{MemoryBytes: 2400 * mib, DiskBytes: 30e9}
	once, err := grownShape(shapeOf(1, 4, 600*mib, 2400*mib, 20*gib), 0, req)
	must(t, err)
	twice, err := grownShape(once, 1, req)
	if must(t, err); once.MemoryBytes != 2520*mib || twice != once {
		t.Errorf("once %+v, twice %+v", once, twice)
	}
	_, err = grownShape(shapeOf(1, 4, gib, 64*gib, 20*gib), 16, req)
	wantRefusal(t, err, api.CodeInvalidShape, "16 times")
}
