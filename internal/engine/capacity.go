package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/vfio"
)

// Overcommit is how many times over the host's cores and memory may be promised.
type Overcommit struct{ CPU, Memory float64 }

// DefaultOvercommit is high, since machines mostly wait, and forks share their pages.
var DefaultOvercommit = Overcommit{CPU: 64, Memory: 16}

// capacity is the host's promises to machines. It is safe for concurrent use.
type capacity struct {
	ratio  Overcommit
	cpus   []int
	gpus   vfio.Pool
	memory func() (total, free int64, err error)

	mu    sync.Mutex
	seats map[*seat]struct{}
}

// seat is the promise to one machine. Its fields are guarded by capacity.mu.
type seat struct {
	owner *budget
	shape api.Shape
	cores []int            // its own, if it is dedicated
	gpu   vm.GPU           // if its shape has one
	pin   func(cpus []int) // nil until it has a VM
}

// budget is one org's quotas of vCPUs and memory. It is guarded by capacity.mu.
type budget struct{ quota, elsewhere api.Resources }

func (c *capacity) spendElsewhere(b *budget, r api.Resources) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.elsewhere = r
}

// load returns the number of machines, and their memory as a multiple of the host's.
func (c *capacity) load() (machines int, load float64) {
	total, _, _ := c.memory() // whoever reserves is told
	c.mu.Lock()
	defer c.mu.Unlock()
	for s := range c.seats {
		load += float64(s.shape.MemoryBytes) / float64(max(total, 1))
	}
	return len(c.seats), load
}

// fits is check for no org.
func (c *capacity) fits(shape api.Shape, count int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.admit(&budget{}, shape, count)
	return err
}

// admit is check for new machines. It returns a GPU for each, which is none if the shape has none.
func (c *capacity) admit(b *budget, shape api.Shape, count int) (gpus []vm.GPU, err error) {
	if gpus = make([]vm.GPU, count); shape.GPU {
		gpus, err = c.freeGPUs(count)
	}
	return gpus, cmp.Or(err, c.check(b, shape, count, nil))
}

func (c *capacity) limit(b *budget, quota api.Resources) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.quota = quota
}

// spent returns what the org's machines have here, and on all hosts.
func (c *capacity) spent(b *budget) (here, all api.Resources) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sum(api.Resources{}, b, nil), c.sum(b.elsewhere, b, nil)
}

func (c *capacity) sum(r api.Resources, b *budget, leaving *seat) api.Resources {
	for s := range c.seats {
		if s.owner == b && s != leaving {
			r.VCPU, r.MemoryBytes = r.VCPU+s.shape.VCPU, r.MemoryBytes+s.shape.MemoryBytes
		}
	}
	return r
}

// checkQuota is check for the org's own limits.
func (c *capacity) checkQuota(b *budget, shape api.Shape, count int, leaving *seat) error {
	const hint = "Hibernate or release some branches, or ask the operator for more."
	r := c.sum(b.elsewhere, b, leaving)
	if r.VCPU += count * shape.VCPU; b.quota.VCPU > 0 && r.VCPU > b.quota.VCPU {
		return api.Errorf(api.CodeQuotaExceeded, "the org's machines would have %d vCPUs, and its quota is %d", r.VCPU, b.quota.VCPU).WithHint(hint)
	}
	if r.MemoryBytes += int64(count) * shape.MemoryBytes; b.quota.MemoryBytes > 0 && r.MemoryBytes > b.quota.MemoryBytes {
		return api.Errorf(api.CodeQuotaExceeded, "the org's machines would have %s of memory, and its quota is %s", size(r.MemoryBytes), size(b.quota.MemoryBytes)).WithHint(hint)
	}
	return nil
}

func newCapacity(ratio Overcommit, gpus vfio.Pool) (*capacity, error) {
	c := &capacity{ratio: ratio, gpus: gpus, memory: func() (int64, int64, error) { return readMemory(procfs.DefaultMountPoint) }, seats: map[*seat]struct{}{}}
	var set unix.CPUSet
	err := unix.SchedGetaffinity(0, &set)
	for cpu := 0; len(c.cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			c.cpus = append(c.cpus, cpu)
		}
	}
	return c, err
}

func readMemory(proc string) (total, free int64, err error) {
	var info procfs.Meminfo
	fs, err := procfs.NewFS(proc)
	if err == nil {
		info, err = fs.Meminfo()
	}
	if err != nil {
		return 0, 0, fmt.Errorf("read the host's memory: %w", err)
	}
	return int64(*info.MemTotalBytes), int64(*info.MemAvailableBytes), nil
}

// check says why the host cannot hold count more of a shape, without the seat leaving.
func (c *capacity) check(b *budget, shape api.Shape, count int, leaving *seat) error {
	total, free, err := c.memory()
	if err = cmp.Or(c.checkQuota(b, shape, count, leaving), err); err != nil {
		return err
	}
	var shared, own struct{ vcpu, memory int64 }
	add := func(s api.Shape, n int64) {
		cores, memory := &shared, &shared
		if s.Dedicated {
			cores, memory = &own, &own
		} else if s.GPU { // which pins it
			memory = &own
		}
		cores.vcpu, memory.memory = cores.vcpu+n*int64(s.VCPU), memory.memory+n*s.MemoryBytes
	}
	add(shape, int64(count))
	starting, needed := count, int64(count)*startMemory
	if leaving == nil {
		needed = int64(count) * memoryToStart(shape)
	}
	for s := range c.seats {
		if s != leaving {
			add(s.shape, 1)
		}
		if s.pin == nil {
			starting, needed = starting+1, needed+memoryToStart(s.shape)
		}
	}
	const fewer = "Hibernate or release some branches, or ask for less."
	switch cores := int64(len(c.cpus)) - own.vcpu; {
	case shape.MemoryBytes > total:
		return api.Errorf(api.CodeInsufficientMemory, "the machine has %s of memory, and this host only %s", size(shape.MemoryBytes), size(total)).
			WithHint("Ask for less with --memory, or use a larger host.")
	case needed > free:
		return api.Errorf(api.CodeInsufficientMemory, "starting %d more takes %s of memory, and this host has %s free", starting, size(needed), size(free)).
			WithHint(fewer)
	case float64(shared.memory) > float64(total-own.memory)*c.ratio.Memory:
		return api.Errorf(api.CodeInsufficientMemory, "machines would have %s of memory, which is more than %g times the %s of this host",
			size(shared.memory+own.memory), c.ratio.Memory, size(total)).WithHint(fewer + " RAMET_OVERCOMMIT_MEMORY sets the ratio.")
	case cores < 1:
		return api.Errorf(api.CodeInsufficientCPU, "%d cores would be dedicated, and this host has %d, of which one stays shared", own.vcpu, len(c.cpus)).WithHint(fewer)
	case float64(shared.vcpu) > float64(cores)*c.ratio.CPU:
		return api.Errorf(api.CodeInsufficientCPU, "machines would have %d vCPUs, which is more than %g times the %d shared cores of this host", shared.vcpu, c.ratio.CPU, cores).
			WithHint(fewer + " RAMET_OVERCOMMIT_CPU sets the ratio.")
	}
	return nil
}

// memoryToStart is all of a machine's memory if a device is to reach that.
func memoryToStart(s api.Shape) int64 {
	if s.GPU {
		return startMemory + s.MemoryBytes
	}
	return startMemory
}

// reserve returns count seats, or none.
func (c *capacity) reserve(b *budget, shape api.Shape, count int) (seats []*seat, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	gpus, err := c.admit(b, shape, count)
	if err != nil {
		return nil, err
	}
	for _, gpu := range gpus {
		s := &seat{owner: b, gpu: gpu}
		c.seats[s], seats = struct{}{}, append(seats, s)
		c.assign(s, shape)
	}
	return seats, nil
}

// grow gives a seat a larger shape.
func (c *capacity) grow(s *seat, shape api.Shape) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.check(s.owner, shape, 1, s)
	if err == nil {
		c.assign(s, shape)
	}
	return err
}

func (c *capacity) assign(s *seat, shape api.Shape) {
	if s.shape = shape; shape.Dedicated {
		free := c.sharedCPUs()
		s.cores = append(s.cores, free[len(free)-(shape.VCPU-len(s.cores)):]...)
		c.pinAll()
	}
}

// occupy says that a seat has its VM.
func (c *capacity) occupy(s *seat, pin func([]int)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.pin = pin; len(c.sharedCPUs()) < len(c.cpus) {
		c.pinAll()
	}
}

// release takes nil too.
func (c *capacity) release(s *seat) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.seats, s); s != nil && len(s.cores) > 0 {
		c.pinAll()
	}
}

func (c *capacity) sharedCPUs() []int {
	cpus := slices.Clone(c.cpus)
	for s := range c.seats {
		cpus = slices.DeleteFunc(cpus, func(cpu int) bool { return slices.Contains(s.cores, cpu) })
	}
	return cpus
}

func (c *capacity) pinAll() {
	shared := c.sharedCPUs()
	for s := range c.seats {
		if s.pin != nil && len(s.cores) > 0 {
			s.pin(s.cores)
		} else if s.pin != nil {
			s.pin(shared)
		}
	}
}
