package survey

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// maxCommandBytes bounds a process's command line in a survey. docs/reference/limits.md states it.
const maxCommandBytes = 1024

// sendProcesses describes each running program, and the files that it has mapped. It leaves out the
// kernel's threads, zombies, and every process that runs the agent's program.
func sendProcesses(j *guestproto.Job) error {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	agentProgram, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", os.Getppid()))
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		dir := "/proc/" + entry.Name()
		// Kernel threads and zombies have no program.
		if program, err := os.Stat(dir + "/exe"); err != nil || os.SameFile(program, agentProgram) {
			continue
		}
		process := describeProcess(dir)
		if process == nil {
			continue
		}
		process.PID = int64(pid)
		if err := j.Send(process); err != nil {
			return err
		}
		if err := sendMapped(j, dir); err != nil {
			return err
		}
	}
	return nil
}

// describeProcess reads a process's folder in /proc. It returns nil if the process has ended.
func describeProcess(dir string) *guestproto.Process {
	// The name in stat may hold spaces and parentheses, so fields are counted from its end.
	const startTimeField = 19
	stat, _ := os.ReadFile(dir + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTimeField {
		return nil
	}
	started, _ := strconv.ParseUint(fields[startTimeField], 10, 64)

	cmdline, _ := os.ReadFile(dir + "/cmdline")
	cmdline = cmdline[:min(len(cmdline), maxCommandBytes)]
	command := strings.TrimSpace(strings.ReplaceAll(string(cmdline), "\x00", " "))

	var folder syscall.Stat_t
	if err := syscall.Stat(dir, &folder); err != nil {
		return nil
	}
	return &guestproto.Process{UID: folder.Uid, Started: started, Command: command}
}

// sendMapped sends the files of the disk and of volumes that a process has mapped shared. dir is the
// process's folder in /proc.
func sendMapped(j *guestproto.Job, dir string) error {
	const permissionsField, deviceField, inodeField = 1, 3, 4
	// Volumes are on loop devices, whose major number is 7.
	const loopDevices = "07:"
	var root syscall.Stat_t
	if err := syscall.Stat("/", &root); err != nil {
		return err
	}
	disk := fmt.Sprintf("%02x:%02x", unix.Major(root.Dev), unix.Minor(root.Dev))
	mappings, _ := os.ReadFile(dir + "/maps")
	for line := range strings.Lines(string(mappings)) {
		// The permissions of a shared mapping end in s. Most lines are ruled out before they are
		// split.
		if !strings.Contains(line, "s ") {
			continue
		}
		fields := strings.Fields(line)
		if len(fields) <= inodeField || !strings.HasSuffix(fields[permissionsField], "s") {
			continue
		}
		if device := fields[deviceField]; device != disk && !strings.HasPrefix(device, loopDevices) {
			continue
		}
		inode, _ := strconv.ParseUint(fields[inodeField], 10, 32)
		if err := j.Send(&guestproto.Mapped{Inode: uint32(inode)}); err != nil {
			return err
		}
	}
	return nil
}
