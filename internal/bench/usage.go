package bench

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// processes returns the daemon, and then all that descend from it.
func (r *run) processes() []procfs.Proc {
	all, _ := procfs.AllProcs() // the daemon could not run without /proc
	children := map[int][]procfs.Proc{}
	var tree []procfs.Proc
	for _, p := range all {
		if stat, err := p.Stat(); p.PID == r.daemon {
			tree = append(tree, p)
		} else if err == nil {
			children[stat.PPID] = append(children[stat.PPID], p)
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].PID]...)
	}
	return tree
}

// cpu returns what the living processes have used.
func (r *run) cpu() (used time.Duration) {
	for _, p := range r.processes() {
		var spent unix.Timespec
		if clock := ^int32(p.PID)<<3 | 2; unix.ClockGettime(clock, &spent) == nil { // as clock_getcpuclockid makes it
			used += time.Duration(spent.Nano())
		}
	}
	return used
}

// share returns how much of a core the processes use over some time.
func (r *run) share(ctx context.Context, over time.Duration) float64 {
	before := r.cpu()
	select {
	case <-ctx.Done():
	case <-time.After(over):
	}
	return float64(r.cpu()-before) / float64(over)
}

// settle waits for the work that an earlier call left, and returns the time.
func (r *run) settle(ctx context.Context) time.Time {
	const window, tries, quiet = 300 * time.Millisecond, 10, 0.1
	for i := 0; i < tries && r.share(ctx, window) > quiet; i++ {
	}
	return time.Now()
}

// resident returns the processes' memory and page tables, with what is shared counted once.
func (r *run) resident() (bytes float64) {
	for _, p := range r.processes() {
		pages, _ := p.ProcSMapsRollup() // one that has ended has none
		status, _ := p.NewStatus()
		bytes += float64(pages.Pss + pages.SwapPss + status.VmPTE)
	}
	return bytes
}

func resetPeak(pid int) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)
}

func peakMemory(pid int) (float64, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := p.NewStatus()
	return float64(status.VmHWM), err
}
