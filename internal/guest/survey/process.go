package survey

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// maxCommand is stated in docs/limits.md.
const maxCommand = 1024

// sendProcesses leaves out the kernel's and the agent's.
func sendProcesses(j *guestproto.Job) error {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	agent, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", os.Getppid()))
	for _, e := range entries {
		dir := "/proc/" + e.Name()
		pid, err := strconv.Atoi(e.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		if program, err := os.Stat(dir + "/exe"); err != nil || os.SameFile(program, agent) { // kernel threads and zombies have none
			continue
		}
		if p := describe(dir); p != nil {
			p.PID = int64(pid)
			if err := cmp.Or(j.Send(p), sendMapped(j, dir)); err != nil {
				return err
			}
		}
	}
	return nil
}

// describe returns nil for a process that has ended.
func describe(dir string) *guestproto.Process {
	const startField = 19 // of those after the name
	stat, _ := os.ReadFile(dir + "/stat")
	args, _ := os.ReadFile(dir + "/cmdline")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var owner syscall.Stat_t
	if len(fields) <= startField || syscall.Stat(dir, &owner) != nil {
		return nil
	}
	p := &guestproto.Process{UID: owner.Uid, Command: strings.TrimSpace(strings.ReplaceAll(string(args[:min(len(args), maxCommand)]), "\x00", " "))}
	p.Started, _ = strconv.ParseUint(fields[startField], 10, 64)
	return p
}

func sendMapped(j *guestproto.Job, dir string) error {
	var root syscall.Stat_t
	if err := syscall.Stat("/", &root); err != nil {
		return err
	}
	disk := fmt.Sprintf("%02x:%02x", unix.Major(root.Dev), unix.Minor(root.Dev))
	maps, _ := os.ReadFile(dir + "/maps")
	for line := range strings.Lines(string(maps)) {
		if !strings.Contains(line, "s ") {
			continue
		}
		if f := strings.Fields(line); len(f) > 4 && strings.HasSuffix(f[1], "s") && f[3] == disk {
			inode, _ := strconv.ParseUint(f[4], 10, 32)
			if err := j.Send(&guestproto.Mapped{Inode: uint32(inode)}); err != nil {
				return err
			}
		}
	}
	return nil
}
