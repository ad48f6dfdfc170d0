package jail

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Pin keeps the VMM's threads, and those that they start, to some of the host's CPUs.
func (p *Process) Pin(cpus []int) {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if p.Err() == nil {
		pin(strconv.Itoa(p.Pid()), &set)
	}
}

// pin ignores errors, which come from threads that have ended.
func pin(pid string, set *unix.CPUSet) {
	threads, _ := os.ReadDir("/proc/" + pid + "/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		_ = unix.SchedSetaffinity(id, set)
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%s/task/%d/children", pid, id))
		for child := range strings.FieldsSeq(string(children)) {
			pin(child, set)
		}
	}
}
