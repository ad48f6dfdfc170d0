// Package admission decides whether the host and an org's quotas have room for more work.
//
// A Host knows the cores, memory, GPUs and disk that all orgs share. Each org has a Budget on it,
// from which a machine gets a Seat before its VM starts. Slots bounds the transfers that take much
// of the daemon's own memory.
package admission

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/machine/vm/vfio"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Overcommit is how many times over the host's cores and memory may be promised.
type Overcommit struct{ CPU, Memory float64 }

// DefaultOvercommit is high, since machines mostly wait, and forks share their pages.
var DefaultOvercommit = Overcommit{CPU: 64, Memory: 16}

// MinFree is how many bytes of the host's disk and memory must be free for new work to start.
// The margin lets the work that is under way finish.
type MinFree struct{ Disk, Memory int64 }

// DefaultMinFree is the margin that a daemon keeps unless it is told otherwise.
var DefaultMinFree = MinFree{Disk: 256 << 20, Memory: 128 << 20}

// Config describes a host.
type Config struct {
	Overcommit Overcommit
	MinFree    MinFree
	GPUs       vfio.Pool
	Space      *vfs.Space // The free space of the disk that holds the home.
	Region     string     // Empty for a host that has none.
}

// Host keeps track of what the host has promised to machines. It is safe for concurrent use.
type Host struct {
	cfg        Config
	cpus       []int // The cores that this process may use.
	readMemory func() (total, free int64, err error)
	wakeTurns  *semaphore.Weighted

	stopping atomic.Bool
	draining atomic.Bool

	// mu guards seats, and the fields of every Seat and Budget that say so.
	mu    sync.Mutex
	seats map[*Seat]struct{}
}

// NewHost returns a Host that has promised nothing.
func NewHost(cfg Config) (*Host, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	h := &Host{
		cfg:        cfg,
		readMemory: readMemory,
		wakeTurns:  semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0))),
		seats:      map[*Seat]struct{}{},
	}
	for cpu := 0; len(h.cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			h.cpus = append(h.cpus, cpu)
		}
	}
	return h, nil
}

func readMemory() (total, free int64, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, 0, fmt.Errorf("read the host's memory: %w", err)
	}
	info, err := proc.Meminfo()
	if err != nil {
		return 0, 0, fmt.Errorf("read the host's memory: %w", err)
	}
	return int64(*info.MemTotalBytes), int64(*info.MemAvailableBytes), nil
}

// Parallel returns how many VMs one call may start or commit at a time.
func Parallel() int { return 2 * runtime.GOMAXPROCS(0) }

// SetStopping says whether the daemon is stopping. No VM may start while it is.
func (h *Host) SetStopping(stopping bool) { h.stopping.Store(stopping) }

// Stopping reports whether the daemon is stopping.
func (h *Host) Stopping() bool { return h.stopping.Load() }

// SetDraining says whether the host is giving its branches to other hosts. It takes no machine while it is.
func (h *Host) SetDraining(draining bool) { h.draining.Store(draining) }

// Draining reports whether the host is giving its branches to other hosts.
func (h *Host) Draining() bool { return h.draining.Load() }

var errDraining = api.Errorf(api.CodeUnavailable, "the host is drained, and no other has taken the work").
	WithHint("Add a host, or run `ramet fleet undrain`.")

// CheckPlace refuses a machine that must run on another host, because it belongs to another region
// or because this host is draining. A machine with an empty region may run anywhere.
func (h *Host) CheckPlace(region string) error {
	if region != "" && region != h.cfg.Region {
		return api.Errorf(api.CodeNoHost, "no host in the region %q can take the machine", region).
			WithHint("`ramet fleet ls` lists the hosts, and `ramet serve --region` labels one. `ramet fork --region` moves a copy.")
	}
	if h.Draining() {
		return errDraining
	}
	return nil
}

// CheckDisk fails while the disk has too little room for new work.
func (h *Host) CheckDisk() error {
	if free := h.cfg.Space.Free(); free < h.cfg.MinFree.Disk {
		return api.Errorf(api.CodeDiskFull, "the host's disk has %s free, and new work needs %s", sizing.Format(free), sizing.Format(h.cfg.MinFree.Disk)).
			WithHint("Release branches and run `ramet gc`, or free other space. Machines live on meanwhile.")
	}
	h.cfg.Space.Refill()
	return nil
}

// CheckMemory fails while the host has too little free memory for a new command.
func (h *Host) CheckMemory() error {
	_, free, err := h.readMemory()
	if err != nil {
		return err
	}
	if free < h.cfg.MinFree.Memory {
		return api.Errorf(api.CodeInsufficientMemory, "the host has %s of memory free, and a new command needs %s", sizing.Format(free), sizing.Format(h.cfg.MinFree.Memory)).
			WithHint("Hibernate or release some branches. Machines live on meanwhile.")
	}
	return nil
}

// Load returns the number of machines, and their memory as a multiple of the host's.
func (h *Host) Load() (machines int, load float64) {
	// A failure to read the memory is reported to whoever next asks for a seat.
	total, _, _ := h.readMemory()
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.seats {
		load += float64(s.shape.MemoryBytes) / float64(max(total, 1))
	}
	return len(h.seats), load
}

// longestTurn keeps a guest that is slow to answer from holding up other wakes.
const longestTurn = 2 * time.Second

// AwaitWakeTurn lets as many machines wake at a time as there are cores. With more, all would finish
// late, and the cores would be spent on their guests' timers. The caller must end its turn.
func (h *Host) AwaitWakeTurn(ctx context.Context) (end func()) {
	if h.wakeTurns.Acquire(ctx, 1) != nil {
		return func() {}
	}
	release := func() { h.wakeTurns.Release(1) }
	timer := time.AfterFunc(longestTurn, release)
	return func() {
		if timer.Stop() {
			release()
		}
	}
}
