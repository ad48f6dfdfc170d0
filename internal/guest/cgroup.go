package guest

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// commandGroups is the parent of every command's cgroup.
	commandGroups = cgroupRoot + "/ramet"
	// agentGroup holds the agent if the image's init runs. Otherwise the agent stays in the root.
	agentGroup = cgroupRoot + "/ramet-agent"
)

// prepareCgroups makes commandGroups. With the cpu controller on, all commands together get no
// larger share of a CPU than the agent does, so the agent still answers during a fork bomb.
func prepareCgroups() error {
	if err := os.WriteFile(cgroupRoot+"/cgroup.subtree_control", []byte("+memory +cpu"), 0); err != nil {
		return err
	}
	if err := os.Mkdir(commandGroups, 0o755); err != nil {
		return err
	}
	return os.WriteFile(commandGroups+"/cgroup.subtree_control", []byte("+memory"), 0)
}

// cgroup holds every process that one command started, including those that detached themselves.
type cgroup struct {
	path   string
	fd     int // the open folder at path
	killed bool
}

func makeCgroup(path string) (*cgroup, error) {
	if err := os.Mkdir(path, 0o755); err != nil {
		return nil, err
	}
	fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &cgroup{path: path, fd: fd}, nil
}

// cgroupPool hands out empty cgroups. It reuses them, since making one takes milliseconds and
// dirties many pages. The agent's mu guards it.
type cgroupPool struct {
	// made counts the cgroups made so far, and names the next one.
	made int
	// idle has the cgroups whose commands have ended. The commands' children may still run in them.
	idle []*cgroup
}

// get returns an empty cgroup, which the caller must put back.
func (p *cgroupPool) get() (*cgroup, error) {
	for i, g := range slices.Backward(p.idle) {
		if g.empty() {
			p.idle = slices.Delete(p.idle, i, i+1)
			return g, nil
		}
	}
	p.made++
	return makeCgroup(commandGroups + "/" + strconv.Itoa(p.made))
}

// put takes back a cgroup whose command has ended. A cgroup that was killed is removed instead,
// because some kernels also kill any process that is later cloned into it.
func (p *cgroupPool) put(g *cgroup) {
	if g.killed {
		_ = unix.Close(g.fd)
		_ = unix.Rmdir(g.path)
		return
	}
	p.idle = append(p.idle, g)
}

// counter returns the value of name in one of the cgroup's files of "name value" lines. It returns
// -1 if there is no such value, as when the user has removed the cgroup.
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

func (g *cgroup) empty() bool { return g.counter("cgroup.events", "populated") == 0 }

// cpu returns the microseconds of CPU time that the cgroup has used, or guestproto.UnknownCPU.
func (g *cgroup) cpu() int64 { return int64(g.counter("cpu.stat", "usage_usec")) }

func (g *cgroup) oomKills() int { return g.counter("memory.events", "oom_kill") }

// kill sends SIGKILL to every process in the cgroup.
func (g *cgroup) kill() {
	g.killed = true
	_ = os.WriteFile(g.path+"/cgroup.kill", []byte("1"), 0)
}

// awaitEmpty waits until the killed processes are gone. It gives up after a while, because a
// process that is stuck in the kernel must not hold back the command's result for ever.
func (g *cgroup) awaitEmpty() {
	const patience = 30 * time.Second
	deadline := time.Now().Add(patience)
	pollUntil(func() bool { return g.counter("cgroup.events", "populated") != 1 || time.Now().After(deadline) })
}
