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
	// This fails only without /proc, and then the daemon could not run.
	all, _ := procfs.AllProcs()
	children := map[int][]procfs.Proc{}
	var tree []procfs.Proc
	for _, p := range all {
		if p.PID == r.daemonPID {
			tree = append(tree, p)
		} else if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p)
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].PID]...)
	}
	return tree
}

// cpuTime returns the CPU time that the daemon and its living descendants have used.
func (r *run) cpuTime() (used time.Duration) {
	for _, p := range r.processes() {
		var spent unix.Timespec
		// This is the id of the process's CPU clock, as clock_getcpuclockid computes it.
		clock := ^int32(p.PID)<<3 | 2
		if unix.ClockGettime(clock, &spent) == nil {
			used += time.Duration(spent.Nano())
		}
	}
	return used
}

// cpuShare waits for some time, and returns how many cores the daemon and its descendants used
// meanwhile, on average.
func (r *run) cpuShare(ctx context.Context, over time.Duration) float64 {
	before := r.cpuTime()
	sleep(ctx, over)
	return float64(r.cpuTime()-before) / float64(over)
}

// sleep returns early if ctx ends, and leaves it to the caller's next request to report that.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// settle waits, for up to three seconds, until the daemon has finished the background work that
// earlier calls left.
func (r *run) settle(ctx context.Context) {
	const (
		window     = 300 * time.Millisecond
		tries      = 10
		quietCores = 0.1
	)
	for range tries {
		if r.cpuShare(ctx, window) <= quietCores {
			return
		}
	}
}

// resident returns the memory and page tables of the daemon and its descendants. Pages that they
// share are counted once.
func (r *run) resident() (bytes float64) {
	for _, p := range r.processes() {
		// Both reads fail for a process that has ended, which then counts as zero.
		pages, _ := p.ProcSMapsRollup()
		status, _ := p.NewStatus()
		bytes += float64(pages.Pss + pages.SwapPss + status.VmPTE)
	}
	return bytes
}

// resetPeak makes peakMemory start again from a process's present use.
func resetPeak(pid int) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)
}

// peakMemory returns the most memory that a process has had resident, in bytes.
func peakMemory(pid int) (float64, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := p.NewStatus()
	return float64(status.VmHWM), err
}
