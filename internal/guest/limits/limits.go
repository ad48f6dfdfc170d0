// Package limits makes a guest's limits follow its memory. The kernel and systemd work them out once,
// from the memory that the machine has at its boot.
//
// Record notes the limits at the boot, and FollowMemory raises them after a resize. A limit that no
// longer has the value that was noted is the user's, and stays.
package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// recordPath is in memory, like the limits themselves, on a mount that no diff shows.
const recordPath = "/dev/.ramet-limits"

// record has the limits as the kernel or FollowMemory last set them.
type record struct {
	// bootMemory and memory are in bytes. memory is the size that the limits were set for.
	bootMemory, memory int64
	// processes is the default of RLIMIT_NPROC and of RLIMIT_SIGPENDING.
	processes int64
	// sysctls has the numbers of each sysctl, by its path under /proc/sys.
	sysctls map[string][]int64
}

// Record notes the limits of a machine that has just booted.
func Record() error {
	var processes unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &processes); err != nil {
		return err
	}
	memory := totalMemory()
	r := record{bootMemory: memory, memory: memory, processes: int64(processes.Cur), sysctls: map[string][]int64{}}
	for name := range sysctlsFor(memory, memory) {
		r.sysctls[name] = readNumbers(sysctlRoot + name)
	}
	return os.WriteFile(recordPath, []byte(r.String()), 0o600)
}

// FollowMemory raises the limits to what a boot with the present memory would give. It passes over
// any limit that the kernel refuses to change.
func FollowMemory() error {
	text, err := os.ReadFile(recordPath)
	if errors.Is(err, fs.ErrNotExist) {
		// The user has replaced /dev, so nothing tells which limits are the user's.
		return nil
	}
	if err != nil {
		return err
	}
	r := parseRecord(string(text))
	memory := totalMemory()
	if memory <= r.memory {
		return nil
	}
	processes := max(r.processes, memory/bytesPerThread/2)
	raiseProcessLimits(r.processes, processes)
	tasksBefore := maxTasks()
	r.raiseSysctls(sysctlRoot, memory)
	raiseUnitTasks(tasksBefore, maxTasks())
	mountsErr := growMounts(r.memory/pageSize, memory/pageSize)
	r.memory, r.processes = memory, processes
	return errors.Join(mountsErr, os.WriteFile(recordPath, []byte(r.String()), 0o600))
}

func totalMemory() int64 {
	var info unix.Sysinfo_t
	// Sysinfo fails only for a bad pointer.
	_ = unix.Sysinfo(&info)
	return int64(info.Totalram) * int64(info.Unit)
}

// String returns a line with the record's three numbers, and then a line for each sysctl.
func (r record) String() string {
	var text strings.Builder
	fmt.Fprintln(&text, r.bootMemory, r.memory, r.processes)
	for name, numbers := range r.sysctls {
		fmt.Fprintln(&text, name, formatNumbers(numbers))
	}
	return text.String()
}

func parseRecord(text string) record {
	r := record{sysctls: map[string][]int64{}}
	first, rest, _ := strings.Cut(text, "\n")
	// In a damaged record, the numbers stay 0 and so match no limit.
	_, _ = fmt.Sscan(first, &r.bootMemory, &r.memory, &r.processes)
	for line := range strings.Lines(rest) {
		name, numbers, _ := strings.Cut(line, " ")
		r.sysctls[name] = parseNumbers(numbers)
	}
	return r
}

// readNumbers returns the numbers in a file, or nil if it cannot be read or holds anything else.
func readNumbers(path string) []int64 {
	text, _ := os.ReadFile(path)
	return parseNumbers(string(text))
}

func writeNumbers(path string, numbers ...int64) error {
	return os.WriteFile(path, []byte(formatNumbers(numbers)), 0)
}

func parseNumbers(text string) (numbers []int64) {
	for word := range strings.FieldsSeq(text) {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return nil
		}
		numbers = append(numbers, n)
	}
	return numbers
}

func formatNumbers(numbers []int64) string { return strings.Trim(fmt.Sprint(numbers), "[]") }
