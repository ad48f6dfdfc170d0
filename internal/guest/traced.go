package guest

import (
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

// dropTraces removes those that a commit already holds.
func (a *agent) dropTraces(before uint64) {
	a.traces = slices.DeleteFunc(a.traces, func(handle uint64) bool {
		if handle < before {
			_ = os.Remove(tracePath(handle)) // a user may have
		}
		return handle < before
	})
}

// trace passes a command that this thread started under ptrace to a tracer. If
// that fails, the command runs untraced, and the trace is missing when it is read.
func (a *agent) trace(c *command) {
	var info unix.Siginfo
	for unix.Waitid(unix.P_PID, c.pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
	}
	_, _, _ = unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(c.pid), 0, uintptr(unix.SIGSTOP), 0, 0) // it may have been killed
	c.traced, a.traces = make(chan struct{}), append(a.traces, c.handle)
	ended, alive, err := os.Pipe()
	if err == nil {
		defer alive.Close()
		_, _ = syscall.ForkExec(self, []string{traceRole, strconv.Itoa(c.pid), tracePath(c.handle)},
			&syscall.ProcAttr{Env: []string{"GOMAXPROCS=1"}, Dir: "/", Files: []uintptr{alive.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true}})
	}
	go func() {
		defer close(c.traced)
		defer ended.Close()
		_, _ = io.Copy(io.Discard, ended) // until the tracer has ended
		a.withCommand(c.handle, func(c *command) { _ = syscall.Kill(c.pid, syscall.SIGCONT) })
	}()
}
