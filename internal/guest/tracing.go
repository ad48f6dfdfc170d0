package guest

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

func tracePath(handle uint64) string {
	return guestproto.TraceFolder + "/" + strconv.FormatUint(handle, 10)
}

// dropTraces deletes the traces of the commands with handles below before, which a commit already
// holds. The caller holds mu.
func (a *agent) dropTraces(before uint64) {
	a.traces = slices.DeleteFunc(a.traces, func(handle uint64) bool {
		if handle >= before {
			return false
		}
		// A user may have removed the file already.
		_ = os.Remove(tracePath(handle))
		return true
	})
}

// startTracer hands a command over to a tracer process. The calling thread must have started the
// command under ptrace, and must hold mu. If the tracer fails, the command runs untraced, and
// whoever reads the trace finds it missing.
func (a *agent) startTracer(c *command) {
	detachStopped(c.pid)
	c.traceDone = make(chan struct{})
	a.traces = append(a.traces, c.handle)

	// The tracer inherits the pipe's write end, so the read end sees EOF when the tracer exits.
	readEnd, writeEnd, err := os.Pipe()
	if err == nil {
		defer writeEnd.Close()
		argv := []string{traceRole, strconv.Itoa(c.pid), tracePath(c.handle)}
		_, _ = syscall.ForkExec(ownProgram, argv, &syscall.ProcAttr{
			Env:   []string{"GOMAXPROCS=1"},
			Dir:   "/",
			Files: []uintptr{writeEnd.Fd()},
			Sys:   &syscall.SysProcAttr{Setsid: true},
		})
	}
	go func() {
		defer close(c.traceDone)
		defer readEnd.Close()
		_, _ = io.Copy(io.Discard, readEnd)
		// If the tracer never attached, the command is still stopped.
		a.withCommand(c.handle, func(c *command) { _ = syscall.Kill(c.pid, syscall.SIGCONT) })
	}()
}

// detachStopped waits until a process that was started under ptrace has stopped at its exec. It
// then detaches and leaves the process stopped, so that another process can attach to it.
func detachStopped(pid int) {
	var info unix.Siginfo
	for {
		err := unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			break
		}
	}
	// This fails if the process was killed meanwhile.
	_, _, _ = unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(pid), 0, uintptr(unix.SIGSTOP), 0, 0)
}
