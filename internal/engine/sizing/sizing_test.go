package sizing

import (
	"math"
	"testing"

	"github.com/docker/go-units"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

const mib, gib = units.MiB, units.GiB

func shapeOf(vcpu, vcpuCeiling int, memory, memoryCeiling, disk int64) api.Shape {
	return api.Shape{VCPU: vcpu, MaxVCPU: vcpuCeiling, MemoryBytes: memory, MaxMemoryBytes: memoryCeiling, DiskBytes: disk}
}

func TestShapesAreCompleted(t *testing.T) {
	for name, c := range map[string]struct{ given, want api.Shape }{
		"defaults":                      {api.Shape{}, shapeOf(1, 4, 2*gib, 8*gib, 20*gib)},
		"ceilings follow the size":      {api.Shape{VCPU: 2, MemoryBytes: gib}, shapeOf(2, 8, gib, 4*gib, 20*gib)},
		"ceilings stop at the limits":   {api.Shape{VCPU: 16, MemoryBytes: 32 * gib}, shapeOf(16, 32, 32*gib, 64*gib, 20*gib)},
		"a low ceiling lowers the size": {api.Shape{MaxMemoryBytes: gib}, shapeOf(1, 4, gib, gib, 20*gib)},
		"a high one does not raise it":  {api.Shape{MaxVCPU: 32, MaxMemoryBytes: 64 * gib}, shapeOf(1, 32, 2*gib, 64*gib, 20*gib)},
		"sizes round up":                {shapeOf(1, 1, gib+1, gib+2*mib+1, 20*gib-1), shapeOf(1, 1, gib+2*mib, gib+4*mib, 20*gib)},
		"the smallest":                  {shapeOf(1, 1, 512*mib, 512*mib, 10*units.GB), shapeOf(1, 1, 512*mib, 512*mib, 9538*mib)},
		"the largest":                   {shapeOf(32, 0, 64*gib, 0, 1024*gib), shapeOf(32, 32, 64*gib, 64*gib, 1024*gib)},
	} {
		if got, err := Complete(c.given); got != c.want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
		if got, err := Complete(c.want); got != c.want || err != nil {
			t.Errorf("%s: a complete shape became %+v, %v", name, got, err)
		}
	}
}

func TestImpossibleShapes(t *testing.T) {
	for _, c := range []struct {
		given api.Shape
		about string
	}{
		{api.Shape{VCPU: -1}, "vCPUs cannot be -1"},
		{api.Shape{VCPU: 33}, "vCPUs cannot be 33"},
		{api.Shape{VCPU: math.MaxInt}, "vCPUs cannot be 9"},
		{api.Shape{MemoryBytes: 512}, "memory cannot be 512B"},
		{api.Shape{MemoryBytes: 512*mib - 1}, "memory"},
		{api.Shape{MemoryBytes: 64*gib + 1}, "memory"},
		{api.Shape{MemoryBytes: math.MaxInt64}, "memory"},
		{api.Shape{MemoryBytes: math.MinInt64}, "memory"},
		{api.Shape{DiskBytes: 10*units.GB - 1}, "disk"},
		{api.Shape{DiskBytes: 1024*gib + 1}, "disk"},
		{api.Shape{DiskBytes: math.MaxInt64}, "disk"},
		{api.Shape{VCPU: 4, MaxVCPU: 3}, "ceiling on vCPUs cannot be 3"},
		{api.Shape{MaxVCPU: 33}, "ceiling on vCPUs"},
		{api.Shape{MemoryBytes: 2 * gib, MaxMemoryBytes: gib}, "ceiling on memory cannot be 1GiB"},
		{api.Shape{MaxMemoryBytes: 256 * mib}, "ceiling on memory cannot be 256MiB"},
		{api.Shape{MaxMemoryBytes: 64*gib + 1}, "ceiling on memory"},
	} {
		_, err := Complete(c.given)
		faulttest.WantRefusal(t, err, api.CodeInvalidShape, c.about)
	}
}

func TestAGPUFixesMemoryAndAForkCanShedIt(t *testing.T) {
	plain, err := Complete(api.Shape{})
	faulttest.Must(t, err)
	with, err := Reshape(plain, api.Shape{GPU: true}, false)
	faulttest.Must(t, err)
	kept, err := Reshape(with, api.Shape{MemoryBytes: 4 * gib}, false)
	faulttest.Must(t, err)
	without, err := Reshape(with, api.Shape{}, true)
	faulttest.Must(t, err)
	if !with.GPU || with.MaxMemoryBytes != with.MemoryBytes || !kept.GPU || kept.MaxMemoryBytes != 4*gib || without != plain {
		t.Errorf("got %+v, then %+v and %+v", with, kept, without)
	}
	_, err = Complete(api.Shape{GPU: true, MaxMemoryBytes: 8 * gib})
	faulttest.WantRefusal(t, err, api.CodeInvalidShape, "cannot grow")
}

func TestAResizeCanBeRepeated(t *testing.T) {
	req := api.ResizeRequest{MemoryBytes: 2400 * mib, DiskBytes: 30e9}
	once, err := Grow(shapeOf(1, 4, 600*mib, 2400*mib, 20*gib), 0, req)
	faulttest.Must(t, err)
	twice, err := Grow(once, 1, req)
	faulttest.Must(t, err)
	if once.MemoryBytes != 2520*mib || twice != once {
		t.Errorf("once %+v, twice %+v", once, twice)
	}
	_, err = Grow(shapeOf(1, 4, gib, 64*gib, 20*gib), 16, req)
	faulttest.WantRefusal(t, err, api.CodeInvalidShape, "16 times")
}

func TestNoSizeOverflowsIntoGrowth(t *testing.T) {
	was := shapeOf(1, 4, gib, 4*gib, 20*gib)
	for _, bytes := range []int64{math.MinInt64, math.MinInt64 + gib/2, -1, math.MaxInt64} {
		for _, req := range []api.ResizeRequest{{MemoryBytes: bytes}, {DiskBytes: bytes}} {
			_, err := Grow(was, 0, req)
			faulttest.WantRefusal(t, err, api.CodeInvalidShape, "")
		}
	}
}
