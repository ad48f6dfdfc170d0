package limits

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// raiseProcessLimits raises the limits on processes and on pending signals in every process that
// still has the default. Those include the agent and the init, from which new programs inherit them.
func raiseProcessLimits(oldDefault, newDefault int64) {
	// Without /proc there is no process to raise.
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		for _, resource := range []int{unix.RLIMIT_NPROC, unix.RLIMIT_SIGPENDING} {
			var limit unix.Rlimit
			// Either call fails if the process has just ended.
			if err := unix.Prlimit(pid, resource, nil, &limit); err != nil {
				continue
			}
			if limit.Max == uint64(oldDefault) {
				limit.Max = uint64(newDefault)
			}
			if limit.Cur == uint64(oldDefault) {
				limit.Cur = min(uint64(newDefault), limit.Max)
			}
			_ = unix.Prlimit(pid, resource, &limit, nil)
		}
	}
}

// maxTasks returns how many tasks the machine can have, as systemd counts them, or 0 if it cannot tell.
func maxTasks() int64 {
	threads, pids := readNumbers(sysctlRoot+"kernel/threads-max"), readNumbers(sysctlRoot+"kernel/pid_max")
	if len(threads) == 0 || len(pids) == 0 {
		return 0
	}
	return min(threads[0], pids[0]-1)
}

// raiseUnitTasks raises the limit of each cgroup that has one of systemd's default shares of maxTasks:
// 15% for a service, and 33% for a user. systemd itself does that only when it starts a unit.
func raiseUnitTasks(oldTasks, newTasks int64) {
	// The function returns no error, and passes over the cgroups that end meanwhile.
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) != "pids.max" {
			return nil
		}
		current := readNumbers(path)
		for _, percent := range []int64{15, 33} {
			if slices.Equal(current, []int64{oldTasks * percent / 100}) {
				_ = writeNumbers(path, newTasks*percent/100)
			}
		}
		return nil
	})
}
