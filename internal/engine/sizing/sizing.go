// Package sizing decides a machine's shape: its defaults and limits, how a running machine may
// grow, and what a boot from a commit's disk may change. It does no I/O.
package sizing

import (
	"cmp"
	"strconv"

	"github.com/docker/go-units"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

const (
	defaultVCPU   = 1
	defaultMemory = 2 * units.GiB
	defaultDisk   = 20 * units.GiB
	// growth gives the default ceilings, as a multiple of a machine's size.
	growth = 4
	// grain is the multiple that sizes are rounded up to.
	grain = 2 * units.MiB
)

// These are the limits of every machine's shape.
const (
	MaxVCPU   = 32
	MinMemory = 512 * units.MiB
	MaxMemory = 64 * units.GiB
	MinDisk   = 10 * units.GB
	MaxDisk   = units.TiB
)

// Format returns a number of bytes as an error message shows it.
func Format(bytes int64) string {
	if bytes == MinDisk {
		// In binary units this limit would be rounded down, to a size that is refused.
		return units.HumanSize(MinDisk)
	}
	return units.BytesSize(float64(bytes))
}

// padding returns what must be added to bytes to reach a multiple of unit, which is a power of two.
func padding(bytes, unit int64) int64 { return -bytes & (unit - 1) }

// Complete fills in a shape's defaults, or says why the shape is impossible.
func Complete(s api.Shape) (api.Shape, error) {
	s = withDefaults(s)
	if err := checkLimits(s); err != nil {
		return s, err
	}
	// Rounding comes after the check, since a huge size could overflow.
	s.MemoryBytes += padding(s.MemoryBytes, grain)
	s.MaxMemoryBytes += padding(s.MaxMemoryBytes, grain)
	s.DiskBytes += padding(s.DiskBytes, grain)
	if s.GPU && s.MaxMemoryBytes != s.MemoryBytes {
		return s, api.Errorf(api.CodeInvalidShape, "the memory of a machine with a GPU cannot grow").
			WithHint("Give --memory alone. `ramet fork --cold` boots a copy with more.")
	}
	return s, nil
}

func withDefaults(s api.Shape) api.Shape {
	s.VCPU = cmp.Or(s.VCPU, defaultVCPU)
	s.MaxVCPU = cmp.Or(s.MaxVCPU, min(growth*s.VCPU, MaxVCPU))
	s.DiskBytes = cmp.Or(s.DiskBytes, defaultDisk)

	// A ceiling below the default memory lowers that default.
	ceiling := max(cmp.Or(s.MaxMemoryBytes, defaultMemory), MinMemory)
	s.MemoryBytes = cmp.Or(s.MemoryBytes, min(defaultMemory, ceiling))
	if s.GPU {
		s.MaxMemoryBytes = cmp.Or(s.MaxMemoryBytes, s.MemoryBytes)
	}
	s.MaxMemoryBytes = cmp.Or(s.MaxMemoryBytes, min(growth*s.MemoryBytes, MaxMemory))
	return s
}

func checkLimits(s api.Shape) error {
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, limit := range []struct {
		what             string
		value, low, high int64
		format           func(int64) string
	}{
		{"vCPUs", int64(s.VCPU), 1, MaxVCPU, count},
		{"memory", s.MemoryBytes, MinMemory, MaxMemory, Format},
		{"disk", s.DiskBytes, MinDisk, MaxDisk, Format},
		{"the ceiling on vCPUs", int64(s.MaxVCPU), int64(s.VCPU), MaxVCPU, count},
		{"the ceiling on memory", s.MaxMemoryBytes, s.MemoryBytes, MaxMemory, Format},
	} {
		if limit.value < limit.low || limit.value > limit.high {
			return api.Errorf(api.CodeInvalidShape, "%s cannot be %s", limit.what, limit.format(limit.value)).
				WithHint("Ask for %s to %s.", limit.format(limit.low), limit.format(limit.high))
		}
	}
	return nil
}

// Reshape returns the shape for a boot from a commit's disk. It lays the fields that are set in
// want over was, which is the commit's shape.
func Reshape(was, want api.Shape, noGPU bool) (api.Shape, error) {
	s := api.Shape{
		VCPU:           cmp.Or(want.VCPU, was.VCPU),
		MemoryBytes:    cmp.Or(want.MemoryBytes, was.MemoryBytes),
		DiskBytes:      cmp.Or(want.DiskBytes, was.DiskBytes),
		MaxVCPU:        want.MaxVCPU,
		MaxMemoryBytes: want.MaxMemoryBytes,
		Init:           want.Init || was.Init,
		Nested:         want.Nested || was.Nested,
		Dedicated:      want.Dedicated || was.Dedicated,
		GPU:            (want.GPU || was.GPU) && !noGPU,
	}
	// A size that stays keeps its ceiling, and a size that changes gets the ceiling that a spawn would.
	if s.VCPU == was.VCPU {
		s.MaxVCPU = cmp.Or(s.MaxVCPU, was.MaxVCPU)
	}
	if s.MemoryBytes == was.MemoryBytes && s.GPU == was.GPU {
		s.MaxMemoryBytes = cmp.Or(s.MaxMemoryBytes, max(was.MaxMemoryBytes, was.MemoryBytes))
	}
	s, err := Complete(s)
	if err != nil {
		return s, err
	}
	return s, CheckDiskFits(was.DiskBytes, s)
}

// CheckDiskFits refuses a shape whose disk is smaller than the disk that it is to boot from.
func CheckDiskFits(diskBytes int64, s api.Shape) error {
	if s.DiskBytes < diskBytes {
		return api.Errorf(api.CodeInvalidShape, "a disk of %s cannot shrink to %s", Format(diskBytes), Format(s.DiskBytes)).
			WithHint("Ask for at least as much with --disk. Only what is used takes space.")
	}
	return nil
}

// Grow returns the shape that a resize gives a running machine. timesGrown is how often memory has
// already been added to the machine.
func Grow(was api.Shape, timesGrown int, req api.ResizeRequest) (api.Shape, error) {
	const useColdFork = "`ramet fork --cold` boots a copy in another shape."
	s := was
	s.VCPU = cmp.Or(req.VCPU, was.VCPU)
	s.MemoryBytes = cmp.Or(req.MemoryBytes, was.MemoryBytes)
	s.DiskBytes = cmp.Or(req.DiskBytes, was.DiskBytes)
	// An earlier resize may have been rounded up, and repeating it must not count as shrinking.
	if short := was.MemoryBytes - s.MemoryBytes; short > 0 && short < vm.MemoryStep {
		s.MemoryBytes = was.MemoryBytes
	}
	if short := was.DiskBytes - s.DiskBytes; short > 0 && short < grain {
		s.DiskBytes = was.DiskBytes
	}
	addedMemory := s.MemoryBytes - was.MemoryBytes
	switch {
	case req == api.ResizeRequest{}:
		return was, api.Errorf(api.CodeInvalidShape, "no size was given").WithHint("Give --vcpu, --memory or --disk.")
	case s.VCPU < was.VCPU || s.MemoryBytes < was.MemoryBytes:
		return was, api.Errorf(api.CodeInvalidShape, "a running machine cannot shrink from %d vCPU and %s", was.VCPU, Format(was.MemoryBytes)).
			WithHint(useColdFork)
	case s.DiskBytes < was.DiskBytes || s.DiskBytes > MaxDisk:
		return was, api.Errorf(api.CodeInvalidShape, "the disk cannot be %s", Format(s.DiskBytes)).
			WithHint("Ask for %s to %s.", Format(was.DiskBytes), Format(MaxDisk))
	case s.VCPU > was.MaxVCPU || addedMemory > 0 && s.MemoryBytes > was.MaxMemoryBytes:
		return was, api.Errorf(api.CodeInvalidShape, "the machine's ceiling is %d vCPU and %s", was.MaxVCPU, Format(was.MaxMemoryBytes)).
			WithHint(useColdFork)
	case addedMemory > 0 && timesGrown == vm.MemorySlots:
		return was, api.Errorf(api.CodeInvalidShape, "memory was already added %d times", timesGrown).WithHint(useColdFork)
	}
	s.MemoryBytes += padding(addedMemory, vm.MemoryStep)
	s.DiskBytes += padding(s.DiskBytes, grain)
	return s, nil
}
