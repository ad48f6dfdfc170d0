package engine

import (
	"cmp"
	"fmt"

	"github.com/docker/go-units"

	"github.com/ramet-vm/ramet/api"
)

// docs/limits.md states these.
const (
	defaultVCPU   = 1
	defaultMemory = 2 * units.GiB
	defaultDisk   = 20 * units.GiB
	growth        = 4 // the default ceilings, as a multiple of the size

	maxVCPU   = 32
	minMemory = 512 * units.MiB
	maxMemory = 64 * units.GiB
	minDisk   = 10 * units.GB
	maxDisk   = units.TiB

	grain = 2 * units.MiB // sizes are rounded up to it

	// startMemory is the free host memory that a VM needs to start. It takes
	// more only as its guest writes.
	startMemory = 192 * units.MiB
)

func size(bytes int64) string {
	if bytes == minDisk { // in binary units it would be rounded to less than itself
		return units.HumanSize(minDisk)
	}
	return units.BytesSize(float64(bytes))
}

// completeShape fills in a shape's defaults, or says why it is impossible.
func completeShape(s api.Shape) (api.Shape, error) {
	// Sizes are checked before anything is multiplied or rounded.
	s.VCPU = cmp.Or(s.VCPU, defaultVCPU)
	s.MemoryBytes = cmp.Or(s.MemoryBytes, min(defaultMemory, max(cmp.Or(s.MaxMemoryBytes, defaultMemory), minMemory)))
	s.DiskBytes = cmp.Or(s.DiskBytes, defaultDisk)
	s.MaxVCPU = cmp.Or(s.MaxVCPU, min(growth*s.VCPU, maxVCPU))
	if s.GPU {
		s.MaxMemoryBytes = cmp.Or(s.MaxMemoryBytes, s.MemoryBytes)
	}
	s.MaxMemoryBytes = cmp.Or(s.MaxMemoryBytes, min(growth*s.MemoryBytes, maxMemory))
	count := func(n int64) string { return fmt.Sprint(n) }
	for _, r := range []struct {
		what             string
		value, low, high int64
		format           func(int64) string
	}{
		{"vCPUs", int64(s.VCPU), 1, maxVCPU, count},
		{"memory", s.MemoryBytes, minMemory, maxMemory, size},
		{"disk", s.DiskBytes, minDisk, maxDisk, size},
		{"the ceiling on vCPUs", int64(s.MaxVCPU), int64(s.VCPU), maxVCPU, count},
		{"the ceiling on memory", s.MaxMemoryBytes, s.MemoryBytes, maxMemory, size},
	} {
		if r.value < r.low || r.value > r.high {
			return s, api.Errorf(api.CodeInvalidShape, "%s cannot be %s", r.what, r.format(r.value)).
				WithHint("Ask for %s to %s.", r.format(r.low), r.format(r.high))
		}
	}
	for _, bytes := range []*int64{&s.MemoryBytes, &s.MaxMemoryBytes, &s.DiskBytes} {
		*bytes += -*bytes & (grain - 1)
	}
	if s.GPU && s.MaxMemoryBytes != s.MemoryBytes {
		return s, api.Errorf(api.CodeInvalidShape, "the memory of a machine with a GPU cannot grow").WithHint("Give --memory alone. `ramet fork --cold` boots a copy with more.")
	}
	return s, nil
}

// reshape lays what a request sets over a commit's shape, for a boot from its disk.
func reshape(was, want api.Shape, noGPU bool) (api.Shape, error) {
	s := api.Shape{
		VCPU: cmp.Or(want.VCPU, was.VCPU), MemoryBytes: cmp.Or(want.MemoryBytes, was.MemoryBytes), DiskBytes: cmp.Or(want.DiskBytes, was.DiskBytes),
		MaxVCPU: want.MaxVCPU, MaxMemoryBytes: want.MaxMemoryBytes,
		Init: want.Init || was.Init, Nested: want.Nested || was.Nested, Dedicated: want.Dedicated || was.Dedicated,
		GPU: (want.GPU || was.GPU) && !noGPU,
	}
	// A size that changes gets the ceiling that a spawn would.
	if s.VCPU == was.VCPU {
		s.MaxVCPU = cmp.Or(s.MaxVCPU, was.MaxVCPU)
	}
	if s.MemoryBytes == was.MemoryBytes && s.GPU == was.GPU {
		s.MaxMemoryBytes = cmp.Or(s.MaxMemoryBytes, max(was.MaxMemoryBytes, was.MemoryBytes))
	}
	s, err := completeShape(s)
	if err == nil && s.DiskBytes < was.DiskBytes {
		err = errShrink(was.DiskBytes, s.DiskBytes)
	}
	return s, err
}

func errShrink(from, to int64) error {
	return api.Errorf(api.CodeInvalidShape, "a disk of %s cannot shrink to %s", size(from), size(to)).
		WithHint("Ask for at least as much with --disk. Only what is used takes space.")
}
