package guest

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// probe answers with the CPU time, in microseconds, that one command or all programs have used.
func (a *agent) probe(m *guestproto.Probe) {
	answer := &guestproto.Probed{Handle: m.Handle, CPU: guestproto.UnknownCPU}
	if m.Command == 0 {
		answer.CPU = programsCPU()
	} else {
		a.withCommand(m.Command, func(c *command) { answer.CPU = c.cgroup.cpu() })
	}
	a.link.Send(answer)
}

// programsCPU returns the CPU time of all the guest's programs, or guestproto.UnknownCPU. It adds
// up the cgroups below the root, and so leaves out the kernel's threads, which are in the root. The
// agent is either in the root too, or in agentGroup.
func programsCPU() int64 {
	entries, err := os.ReadDir(cgroupRoot)
	if err != nil {
		return guestproto.UnknownCPU
	}
	var total int64
	for _, entry := range entries {
		path := cgroupRoot + "/" + entry.Name()
		if !entry.IsDir() || path == agentGroup {
			continue
		}
		fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return guestproto.UnknownCPU
		}
		used := (&cgroup{fd: fd}).cpu()
		_ = unix.Close(fd)
		if used == guestproto.UnknownCPU {
			return used
		}
		total += used
	}
	return total
}
