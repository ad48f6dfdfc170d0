// Package trace records the programs and system calls of a command and its
// children, through ptrace. It runs as a process of its own, whose end lets go of
// those that outlive the command.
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

// docs/limits.md states these.
const (
	maxCallBytes    = 8 << 20
	maxProgramBytes = 4 << 20
	maxArgvBytes    = 4096
)

type tracer struct {
	out     *guestproto.Job
	started time.Time
	inside  map[int]*guestproto.Call // the call that each thread is in
	// The room that is left for each.
	calls, programs int
}

// Record follows a process that has stopped itself, until that ends.
func Record(pid int, to io.ReadWriter) error {
	runtime.LockOSThread() // a tracer is a thread
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
	if err := ptrace(unix.PTRACE_SEIZE, pid, options); err != nil {
		return err
	}
	t := tracer{out: guestproto.NewJob(to), started: time.Now(), inside: map[int]*guestproto.Call{}, calls: maxCallBytes, programs: maxProgramBytes}
	t.program(pid)
	err := unix.Kill(pid, unix.SIGCONT)
	for err == nil || errors.Is(err, unix.EINTR) {
		var status unix.WaitStatus
		var thread int
		if thread, err = unix.Wait4(-1, &status, unix.WALL, nil); err != nil {
			continue
		}
		if status.Stopped() {
			t.resume(thread, status)
		} else if t.finish(thread); thread == pid {
			break
		}
	}
	end := &guestproto.End{}
	if err != nil || t.calls < 0 || t.programs < 0 {
		end.Failure = "incomplete"
	}
	return t.out.Send(end)
}

func ptrace(request, pid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// resume notes why a thread stopped, and lets it do what it would have untraced.
func (t *tracer) resume(thread int, status unix.WaitStatus) {
	request, signal := unix.PTRACE_SYSCALL, unix.Signal(0)
	if t.calls < 0 {
		request = unix.PTRACE_CONT
	}
	switch stop, event := unix.Signal(status>>8&0xff), int(status>>16); {
	case stop == unix.SIGTRAP|0x80:
		t.call(thread)
	case event == unix.PTRACE_EVENT_EXEC:
		t.program(thread)
	case event == unix.PTRACE_EVENT_STOP && stop != unix.SIGTRAP: // job control
		request = unix.PTRACE_LISTEN
	case event == 0:
		signal = stop
	}
	_ = ptrace(request, thread, uintptr(signal)) // it may have been killed
}

// syscallInfo is the kernel's ptrace_syscall_info.
type syscallInfo struct {
	op    uint8
	arch  uint32
	_     [2]uint64
	value uint64 // the call's number, or its result
	args  [6]uint64
}

func (t *tracer) call(thread int) {
	var info syscallInfo
	_, _, _ = unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0) // a failure leaves no op
	switch c := t.inside[thread]; {
	case info.op == unix.PTRACE_SYSCALL_INFO_ENTRY:
		if info.arch != unix.AUDIT_ARCH_X86_64 {
			info.value |= guestproto.ForeignCall
		}
		t.inside[thread] = &guestproto.Call{At: int64(time.Since(t.started)), PID: int64(thread), Number: info.value, Args: arguments(thread, info.value, info.args)}
	case info.op == unix.PTRACE_SYSCALL_INFO_EXIT && c != nil:
		c.Returned, c.Result = true, int64(info.value)
		t.finish(thread)
	}
}

// finish records the call that a thread was in, if any.
func (t *tracer) finish(thread int) {
	if c := t.inside[thread]; c != nil {
		delete(t.inside, thread)
		t.record(c, &t.calls)
	}
}

func (t *tracer) program(pid int) {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if path != "" { // or it was killed
		args := strings.Split(strings.TrimSuffix(string(argv[:min(len(argv), maxArgvBytes)]), "\x00"), "\x00")
		t.record(&guestproto.Call{At: int64(time.Since(t.started)), PID: int64(pid), Program: path, Args: args}, &t.programs)
	}
}

func (t *tracer) record(c *guestproto.Call, room *int) {
	const fixedBytes = 40
	*room -= fixedBytes + len(c.Program)
	for _, arg := range c.Args {
		*room -= 1 + len(arg)
	}
	if *room >= 0 {
		_ = t.out.Send(c) // the End fails too
	}
}
