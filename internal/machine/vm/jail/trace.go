package jail

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// seize starts tracing a thread without stopping it. The thread stops by itself at its next exec.
func seize(pid int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(pid), 0, unix.PTRACE_O_TRACEEXEC, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Interrupt stops and traces one thread of a VMM, calls use, and lets the thread run on. It must
// not be the VMM's first thread, because the goroutine that waits for the process to end would
// consume that thread's stops.
func Interrupt(thread int, use func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := seize(thread); err != nil {
		return fmt.Errorf("trace: %w", err)
	}
	err := unix.PtraceInterrupt(thread)
	if err == nil {
		err = awaitTrap(thread, func(sig unix.Signal) error { return unix.PtraceCont(thread, int(sig)) })
	}
	if err == nil {
		err = use()
	}
	if unix.PtraceDetach(thread) != nil {
		// The thread was killed. Its process cannot end until the tracer has waited for the thread.
		_ = awaitTrap(thread, func(unix.Signal) error { return nil })
	}
	return err
}

// awaitExec lets a seized process run until it has become another program.
func awaitExec(pid int) error {
	if err := awaitTrap(pid, func(sig unix.Signal) error { return unix.PtraceCont(pid, int(sig)) }); err != nil {
		return err
	}
	// This step returns from execve, and runs no instruction of the new program.
	return Step(pid)
}

// Step runs one instruction of a thread that is stopped for Spec.AtExec or Interrupt.
func Step(pid int) error {
	if err := unix.PtraceSingleStep(pid); err != nil {
		return err
	}
	// The helper's runtime may have left a signal pending, which is dropped.
	return awaitTrap(pid, func(unix.Signal) error { return unix.PtraceSingleStep(pid) })
}

// awaitTrap waits until a traced thread stops with SIGTRAP. Whenever another signal stops the
// thread first, awaitTrap calls resume, which must set the thread going again.
func awaitTrap(pid int, resume func(unix.Signal) error) error {
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(pid, &status, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return fmt.Errorf("trace: %w", err)
		case !status.Stopped():
			return fmt.Errorf("trace: it ended with status %#x", uint32(status))
		case status.StopSignal() == unix.SIGTRAP:
			return nil
		}
		if err := resume(status.StopSignal()); err != nil {
			return fmt.Errorf("trace: %w", err)
		}
	}
}
