package admission

import (
	"slices"

	"github.com/docker/go-units"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/vfio"
)

// This file has the arithmetic of admission. Its callers hold Host.mu.

// startMemory is the free host memory that a VM needs to start. It takes more only as its guest writes.
const startMemory = 192 * units.MiB

// demand is a request for room for machines of one shape.
type demand struct {
	budget   *Budget // Nil if no quota applies.
	shape    api.Shape
	count    int
	replaces *Seat // The seat that is to grow into the shape, or nil for new machines.
}

// admit checks a demand for new machines. It returns a GPU for each, which is zero if the shape has none.
func (h *Host) admit(d demand) ([]vm.GPU, error) {
	gpus := make([]vm.GPU, d.count)
	if d.shape.GPU {
		var err error
		if gpus, err = h.freeGPUs(d.count); err != nil {
			return nil, err
		}
	}
	return gpus, h.check(d)
}

// freeGPUs returns count GPUs that no seat has.
func (h *Host) freeGPUs(count int) ([]vm.GPU, error) {
	const doWithout = "To do without a GPU, leave out --gpu, or fork with --no-gpu."
	free, flaw := h.cfg.GPUs.Usable()
	usable := len(free)
	for s := range h.seats {
		free = slices.DeleteFunc(free, func(gpu vm.GPU) bool { return gpu.Group == s.gpu.Group })
	}
	switch {
	case len(free) >= count:
		return free[:count], nil
	case flaw != nil:
		return nil, flaw
	case usable == 0:
		return nil, api.Errorf(api.CodeHostUnsupported, "this host lends no GPU to machines").
			WithHint("The operator lists them in %s. %s", vfio.Variable, doWithout)
	}
	return nil, api.Errorf(api.CodeInsufficientGPU, "GPUs on this host: %d in all, %d free, and %d needed", usable, len(free), count).
		WithHint("Hibernate or release a branch that has one. %s", doWithout)
}

// promises adds up what machines have of a host. What is shared may be overcommitted, and what is
// exclusive may not.
type promises struct {
	sharedVCPU, exclusiveVCPU     int64
	sharedMemory, exclusiveMemory int64
}

func (p *promises) add(shape api.Shape, count int) {
	vcpu := int64(count * shape.VCPU)
	memory := int64(count) * shape.MemoryBytes
	if shape.Dedicated {
		p.exclusiveVCPU += vcpu
	} else {
		p.sharedVCPU += vcpu
	}
	// A GPU pins all of its machine's memory.
	if shape.Dedicated || shape.GPU {
		p.exclusiveMemory += memory
	} else {
		p.sharedMemory += memory
	}
}

// memoryToStart returns the free host memory that a VM of a shape takes as it starts.
func memoryToStart(shape api.Shape) int64 {
	if shape.GPU {
		return startMemory + shape.MemoryBytes
	}
	return startMemory
}

// check says why the org's quota or the host has no room for a demand.
func (h *Host) check(d demand) error {
	if d.budget != nil {
		if err := d.budget.checkMachineQuota(d); err != nil {
			return err
		}
	}
	total, free, err := h.readMemory()
	if err != nil {
		return err
	}

	var promised promises
	promised.add(d.shape, d.count)
	starting := d.count
	needed := int64(d.count) * memoryToStart(d.shape)
	if d.replaces != nil {
		needed = startMemory
	}
	for s := range h.seats {
		if s != d.replaces {
			promised.add(s.shape, 1)
		}
		// The host's free memory does not yet reflect a seat whose VM has not started.
		if s.pin == nil {
			starting++
			needed += memoryToStart(s.shape)
		}
	}

	const askForLess = "Hibernate or release some branches, or ask for less."
	ratio := h.cfg.Overcommit
	sharedCores := int64(len(h.cpus)) - promised.exclusiveVCPU
	switch {
	case d.shape.MemoryBytes > total:
		return api.Errorf(api.CodeInsufficientMemory, "the machine has %s of memory, and this host only %s",
			sizing.Format(d.shape.MemoryBytes), sizing.Format(total)).
			WithHint("Ask for less with --memory, or use a larger host.")
	case needed > free:
		return api.Errorf(api.CodeInsufficientMemory, "starting %d more takes %s of memory, and this host has %s free",
			starting, sizing.Format(needed), sizing.Format(free)).WithHint(askForLess)
	case float64(promised.sharedMemory) > float64(total-promised.exclusiveMemory)*ratio.Memory:
		return api.Errorf(api.CodeInsufficientMemory, "machines would have %s of memory, which is more than %g times the %s of this host",
			sizing.Format(promised.sharedMemory+promised.exclusiveMemory), ratio.Memory, sizing.Format(total)).
			WithHint(askForLess + " RAMET_OVERCOMMIT_MEMORY sets the ratio.")
	case sharedCores < 1:
		return api.Errorf(api.CodeInsufficientCPU, "%d cores would be dedicated, and this host has %d, of which one stays shared",
			promised.exclusiveVCPU, len(h.cpus)).WithHint(askForLess)
	case float64(promised.sharedVCPU) > float64(sharedCores)*ratio.CPU:
		return api.Errorf(api.CodeInsufficientCPU, "machines would have %d vCPUs, which is more than %g times the %d shared cores of this host",
			promised.sharedVCPU, ratio.CPU, sharedCores).
			WithHint(askForLess + " RAMET_OVERCOMMIT_CPU sets the ratio.")
	}
	return nil
}
