package admission

import (
	"context"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// Seat is the host's promise of cores, memory and perhaps a GPU to one machine.
type Seat struct {
	host   *Host
	budget *Budget // Nil for a machine that counts against no quota.
	gpu    vm.GPU  // Zero unless the shape has a GPU.

	// Host.mu guards these.
	shape api.Shape
	cores []int            // The cores that a dedicated machine has for itself.
	pin   func(cpus []int) // Nil until the seat has its VM.
}

// Fits says why the host has no room for count machines of a shape, whatever an org's quota says.
func (h *Host) Fits(shape api.Shape, count int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, err := h.admit(demand{shape: shape, count: count})
	return err
}

// Reserve returns a seat that counts against no org's quota. The caller must release it.
func (h *Host) Reserve(shape api.Shape) (*Seat, error) {
	seats, err := h.reserve(demand{shape: shape, count: 1})
	if err != nil {
		return nil, err
	}
	return seats[0], nil
}

// reserve returns all the seats of a demand, or none.
func (h *Host) reserve(d demand) ([]*Seat, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	gpus, err := h.admit(d)
	if err != nil {
		return nil, err
	}
	seats := make([]*Seat, d.count)
	for i := range seats {
		seats[i] = &Seat{host: h, budget: d.budget, gpu: gpus[i]}
		h.seats[seats[i]] = struct{}{}
		seats[i].setShape(d.shape)
	}
	return seats, nil
}

// Grow gives the seat a larger shape, if the host and the org's quota have room for it.
func (s *Seat) Grow(ctx context.Context, shape api.Shape) error {
	if err := s.budget.refreshForQuota(ctx); err != nil {
		return err
	}
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	if err := s.host.check(demand{budget: s.budget, shape: shape, count: 1, replaces: s}); err != nil {
		return err
	}
	s.setShape(shape)
	return nil
}

// ResetGPU readies the seat's GPU for a new VM, and returns it. For a seat without a GPU it returns
// the zero value.
func (s *Seat) ResetGPU() (vm.GPU, error) {
	s.host.mu.Lock()
	hasGPU := s.shape.GPU
	s.host.mu.Unlock()
	if !hasGPU {
		return vm.GPU{}, nil
	}
	return s.gpu, s.host.cfg.GPUs.Reset(s.gpu)
}

// Occupy says that the seat has its VM. pin confines that VM to some cores, and is called whenever
// dedicated machines change which cores it may use.
func (s *Seat) Occupy(pin func(cpus []int)) {
	h := s.host
	h.mu.Lock()
	defer h.mu.Unlock()
	s.pin = pin
	if len(h.sharedCPUs()) < len(h.cpus) {
		h.pinAll()
	}
}

// Release gives the seat back. It does nothing on a nil Seat.
func (s *Seat) Release() {
	if s == nil {
		return
	}
	h := s.host
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.seats, s)
	if len(s.cores) > 0 {
		h.pinAll()
	}
}

// setShape gives a dedicated machine the cores that it lacks, from the end of the shared cores.
// The caller holds Host.mu.
func (s *Seat) setShape(shape api.Shape) {
	s.shape = shape
	if !shape.Dedicated {
		return
	}
	shared := s.host.sharedCPUs()
	lacking := shape.VCPU - len(s.cores)
	s.cores = append(s.cores, shared[len(shared)-lacking:]...)
	s.host.pinAll()
}

// sharedCPUs returns the cores that no machine has for itself. The caller holds mu.
func (h *Host) sharedCPUs() []int {
	cpus := slices.Clone(h.cpus)
	for s := range h.seats {
		cpus = slices.DeleteFunc(cpus, func(cpu int) bool { return slices.Contains(s.cores, cpu) })
	}
	return cpus
}

// pinAll confines each VM to its own cores, or else to the shared cores. The caller holds mu.
func (h *Host) pinAll() {
	shared := h.sharedCPUs()
	for s := range h.seats {
		switch {
		case s.pin == nil:
		case len(s.cores) > 0:
			s.pin(s.cores)
		default:
			s.pin(shared)
		}
	}
}
