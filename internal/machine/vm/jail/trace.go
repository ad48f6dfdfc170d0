package jail

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

func seize(pid int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(pid), 0, unix.PTRACE_O_TRACEEXEC, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Interrupt calls use with one thread of a VMM stopped and traced. That must not
// be its first thread, whose stops the wait for its end would take.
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
		// It was killed, and its process cannot end until its tracer has seen that.
		_ = awaitTrap(thread, func(unix.Signal) error { return nil })
	}
	return err
}

// awaitExec lets a seized process run until it has become another program.
func awaitExec(pid int) error {
	if err := awaitTrap(pid, func(sig unix.Signal) error { return unix.PtraceCont(pid, int(sig)) }); err != nil {
		return err
	}
	return Step(pid) // out of execve, with no instruction run
}

// Step lets the thread of Spec.AtExec or Interrupt run one instruction.
func Step(pid int) error {
	if err := unix.PtraceSingleStep(pid); err != nil {
		return err
	}
	// The helper's runtime may have left a signal pending, which is dropped.
	return awaitTrap(pid, func(unix.Signal) error { return unix.PtraceSingleStep(pid) })
}

// awaitTrap calls goOn for each signal that stops the process first.
func awaitTrap(pid int, goOn func(unix.Signal) error) error {
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(pid, &status, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
		case !status.Stopped():
			err = fmt.Errorf("it ended with status %#x", uint32(status))
		case status.StopSignal() == unix.SIGTRAP:
			return nil
		default:
			err = goOn(status.StopSignal())
		}
		if err != nil {
			return fmt.Errorf("trace: %w", err)
		}
	}
}
