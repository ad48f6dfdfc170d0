package jail

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Pin restricts the VMM's threads to the given CPUs of the host. Threads that start later inherit
// the restriction.
func (p *Process) Pin(cpus []int) {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	// The call fails for a thread that has ended, which does not matter.
	p.eachThread(func(id int) { _ = unix.SchedSetaffinity(id, &set) })
}

// Starved returns the longest that any of the VMM's threads has waited for a CPU since the last
// call. It is not safe for concurrent use.
func (p *Process) Starved() (longest time.Duration) {
	waited := map[int]time.Duration{}
	p.eachThread(func(id int) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", id))
		var ran, queued time.Duration
		if _, err := fmt.Sscan(string(stat), &ran, &queued); err == nil {
			waited[id] = queued
			longest = max(longest, queued-p.waited[id])
		}
	})
	p.waited = waited
	return longest
}

// eachThread visits the threads of the process and of its descendants, since under Firecracker's
// jailer the VMM is a child.
func (p *Process) eachThread(visit func(id int)) {
	if p.Err() == nil {
		eachThread(strconv.Itoa(p.Pid()), visit)
	}
}

// eachThread visits the threads of a process and of its descendants. It ignores errors, which come
// from threads that have ended.
func eachThread(pid string, visit func(id int)) {
	threads, _ := os.ReadDir("/proc/" + pid + "/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		visit(id)
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%s/task/%d/children", pid, id))
		for child := range strings.FieldsSeq(string(children)) {
			eachThread(child, visit)
		}
	}
}
