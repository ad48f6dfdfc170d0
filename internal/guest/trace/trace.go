// Package trace uses ptrace to record the programs and system calls of a command and its children.
// Start at Record.
//
// The tracer is a process of its own. When it exits, the kernel detaches it from any children that
// outlive the command.
package trace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// These bound the size of a trace. docs/reference/limits.md states them.
const (
	maxCallBytes    = 8 << 20
	maxProgramBytes = 4 << 20
	maxArgvBytes    = 4096
)

// tracer is the state of one call of Record.
type tracer struct {
	out     *guestproto.Job
	started time.Time
	// pending has, for each thread that is inside a system call, the record of that call.
	pending map[int]*guestproto.Call
	// callRoom and programRoom are the bytes left for each kind of record. One becomes negative
	// once a record of its kind has been left out.
	callRoom, programRoom int
}

// Record traces a stopped process and its descendants until that process ends. It writes the trace
// to out, as guestproto.TraceFolder describes.
func Record(pid int, out io.ReadWriter) error {
	// The kernel takes ptrace requests only from the thread that attached.
	runtime.LockOSThread()
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEEXEC |
		unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
	if err := ptrace(unix.PTRACE_SEIZE, pid, options); err != nil {
		return err
	}
	t := tracer{
		out:         guestproto.NewJob(out),
		started:     time.Now(),
		pending:     map[int]*guestproto.Call{},
		callRoom:    maxCallBytes,
		programRoom: maxProgramBytes,
	}
	t.recordProgram(pid)
	err := t.follow(pid)
	end := &guestproto.End{}
	if err != nil || t.callRoom < 0 || t.programRoom < 0 {
		end.Failure = "incomplete"
	}
	return t.out.Send(end)
}

// follow lets the stopped process run, and handles every stop of a traced thread until the process
// ends.
func (t *tracer) follow(pid int) error {
	if err := unix.Kill(pid, unix.SIGCONT); err != nil {
		return err
	}
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-1, &status, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case status.Stopped():
			t.handleStop(thread, status)
		default:
			t.recordPending(thread)
			if thread == pid {
				return nil
			}
		}
	}
}

// syscallStop is the signal with which PTRACE_O_TRACESYSGOOD reports the entry to or exit from a
// system call.
const syscallStop = unix.SIGTRAP | 0x80

// handleStop records why a thread stopped, and then lets it do what it would have done untraced.
func (t *tracer) handleStop(thread int, status unix.WaitStatus) {
	request := unix.PTRACE_SYSCALL
	if t.callRoom < 0 {
		// No more calls fit in the trace, so the thread need not stop for them.
		request = unix.PTRACE_CONT
	}
	stop := unix.Signal(status >> 8 & 0xff)
	event := int(status >> 16)
	var deliver unix.Signal
	switch {
	case stop == syscallStop:
		t.handleSyscallStop(thread)
	case event == unix.PTRACE_EVENT_EXEC:
		t.recordProgram(thread)
	case event == unix.PTRACE_EVENT_STOP && stop != unix.SIGTRAP:
		// Job control has stopped the thread, and it must stay stopped until SIGCONT.
		request = unix.PTRACE_LISTEN
	case event == 0:
		deliver = stop
	}
	// This fails if the thread was killed meanwhile.
	_ = ptrace(request, thread, uintptr(deliver))
}

func ptrace(request, pid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// syscallInfo is the kernel's struct ptrace_syscall_info.
type syscallInfo struct {
	op   uint8
	arch uint32
	_    [2]uint64
	// value is the call's number at its entry, and its result at its exit.
	value uint64
	args  [6]uint64
}

// handleSyscallStop starts a record when a thread enters a system call, and completes it when the
// call returns.
func (t *tracer) handleSyscallStop(thread int) {
	// If the request fails, op stays 0 and nothing is recorded.
	var info syscallInfo
	_, _, _ = unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO,
		uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	switch info.op {
	case unix.PTRACE_SYSCALL_INFO_ENTRY:
		number := info.value
		if info.arch != unix.AUDIT_ARCH_X86_64 {
			number |= guestproto.ForeignCall
		}
		t.pending[thread] = &guestproto.Call{
			At:     int64(time.Since(t.started)),
			PID:    int64(thread),
			Number: number,
			Args:   formatArguments(thread, number, info.args),
		}
	case unix.PTRACE_SYSCALL_INFO_EXIT:
		if call := t.pending[thread]; call != nil {
			call.Returned = true
			call.Result = int64(info.value)
			t.recordPending(thread)
		}
	}
}

// recordPending records the system call that a thread was in, if any.
func (t *tracer) recordPending(thread int) {
	if call := t.pending[thread]; call != nil {
		delete(t.pending, thread)
		t.record(call, &t.callRoom)
	}
}

// recordProgram records the program that a process has just started.
func (t *tracer) recordProgram(pid int) {
	path, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	if err != nil {
		// The process was killed meanwhile.
		return
	}
	cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	cmdline = cmdline[:min(len(cmdline), maxArgvBytes)]
	args := strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00")
	call := &guestproto.Call{At: int64(time.Since(t.started)), PID: int64(pid), Program: path, Args: args}
	t.record(call, &t.programRoom)
}

// record takes an estimate of a record's size from room, and writes the record if it fits.
func (t *tracer) record(c *guestproto.Call, room *int) {
	const fixedBytes = 40
	*room -= fixedBytes + len(c.Program)
	for _, arg := range c.Args {
		*room -= 1 + len(arg)
	}
	if *room >= 0 {
		// After a failed write, sending the End fails too, and Record returns that error.
		_ = t.out.Send(c)
	}
}
