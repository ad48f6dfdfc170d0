package guest

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot    = "/sys/fs/cgroup"
	commandGroups = cgroupRoot + "/ramet"
	agentGroup    = cgroupRoot + "/ramet-agent" // only when an init runs
)

func prepareCgroups() error {
	return errors.Join(
		// All commands together then get no more of a CPU than the agent, even in a fork bomb.
		os.WriteFile(cgroupRoot+"/cgroup.subtree_control", []byte("+memory +cpu"), 0),
		os.Mkdir(commandGroups, 0o755),
		os.WriteFile(commandGroups+"/cgroup.subtree_control", []byte("+memory"), 0),
	)
}

// cgroup holds every process that one command started, however it detached.
type cgroup struct {
	path   string
	fd     int
	killed bool
}

// cgroups hands out empty groups. It reuses them, since making one costs
// milliseconds and dirties many pages.
type cgroups struct {
	made int
	idle []*cgroup // their commands have ended, though children may live on
}

func (all *cgroups) take() (*cgroup, error) {
	for i, g := range slices.Backward(all.idle) {
		if g.empty() {
			all.idle = slices.Delete(all.idle, i, i+1)
			return g, nil
		}
	}
	all.made++
	return makeCgroup(commandGroups + "/" + strconv.Itoa(all.made))
}

func makeCgroup(path string) (*cgroup, error) {
	g := &cgroup{path: path}
	err := os.Mkdir(g.path, 0o755)
	if err == nil {
		g.fd, err = unix.Open(g.path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	return g, err
}

func (all *cgroups) give(g *cgroup) {
	if !g.killed {
		all.idle = append(all.idle, g)
		return
	}
	// Some kernels kill what is later cloned into a group that was killed.
	_ = unix.Close(g.fd)
	_ = unix.Rmdir(g.path)
}

// counter returns a number from one of the group's files of named numbers, or
// -1 if the user removed the group.
func (g *cgroup) counter(file, name string) int {
	fd, err := unix.Openat(g.fd, file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1
	}
	defer unix.Close(fd)
	var buf [256]byte
	n, _ := unix.Read(fd, buf[:])
	for line := range strings.Lines(string(buf[:max(n, 0)])) {
		if text, ok := strings.CutPrefix(line, name+" "); ok {
			value, _ := strconv.Atoi(strings.TrimSpace(text))
			return value
		}
	}
	return -1
}

func (g *cgroup) empty() bool   { return g.counter("cgroup.events", "populated") == 0 }
func (g *cgroup) cpu() int64    { return int64(g.counter("cpu.stat", "usage_usec")) }
func (g *cgroup) oomKills() int { return g.counter("memory.events", "oom_kill") }

func (g *cgroup) kill() {
	g.killed = true
	_ = os.WriteFile(g.path+"/cgroup.kill", []byte("1"), 0)
}

// awaitEmpty waits for killed processes to be gone. One that is stuck in the
// kernel must not hold back the result for ever.
func (g *cgroup) awaitEmpty() {
	deadline := time.Now().Add(30 * time.Second)
	until(func() bool { return g.counter("cgroup.events", "populated") != 1 || time.Now().After(deadline) })
}
