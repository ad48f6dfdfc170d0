package engine

import (
	"cmp"
	"fmt"

	"github.com/docker/go-units"
	"github.com/prometheus/procfs"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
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
	return s, nil
}

// admit says why this host cannot start count VMs from a commit.
func (e *Engine) admit(m catalog.Machine, count int) error {
	if err := e.cfg.Host.CanLoad(m.Fingerprint); err != nil {
		return err
	}
	return checkMemory(procfs.DefaultMountPoint, m.Shape, count)
}

func checkMemory(proc string, shape api.Shape, count int) error {
	var info procfs.Meminfo
	fs, err := procfs.NewFS(proc)
	if err == nil {
		info, err = fs.Meminfo()
	}
	if err != nil {
		return fmt.Errorf("read the host's memory: %w", err)
	}
	total, free, needed := int64(*info.MemTotalBytes), int64(*info.MemAvailableBytes), int64(count)*startMemory
	switch {
	case shape.MemoryBytes > total:
		return api.Errorf(api.CodeInsufficientMemory, "the machine has %s of memory, and this host only %s", size(shape.MemoryBytes), size(total)).
			WithHint("Ask for less with --memory, or use a larger host.")
	case needed > free:
		return api.Errorf(api.CodeInsufficientMemory, "starting %d more takes %s of memory, and this host has %s free", count, size(needed), size(free)).
			WithHint("Hibernate or release some branches, or start fewer.")
	}
	return nil
}
