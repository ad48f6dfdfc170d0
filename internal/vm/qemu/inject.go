package qemu

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/vm/jail"
)

// injectSyscall makes a stopped, traced process run a system call of one
// argument, and leaves it as it was.
func injectSyscall(pid int, number, arg uint64) (result int, err error) {
	var saved unix.PtraceRegs
	if err := unix.PtraceGetRegs(pid, &saved); err != nil {
		return 0, err
	}
	at, code := uintptr(saved.Rip), make([]byte, 2)
	if _, err := unix.PtracePeekText(pid, at, code); err != nil {
		return 0, err
	}
	defer func() {
		_, pokeErr := unix.PtracePokeText(pid, at, code)
		err = errors.Join(err, pokeErr, unix.PtraceSetRegs(pid, &saved))
	}()
	regs := saved
	regs.Rax, regs.Rdi = number, arg
	if _, err := unix.PtracePokeText(pid, at, []byte{0x0f, 0x05}); err != nil { // syscall
		return 0, err
	}
	if err := errors.Join(unix.PtraceSetRegs(pid, &regs), jail.Step(pid), unix.PtraceGetRegs(pid, &regs)); err != nil {
		return 0, err
	}
	if result = int(regs.Rax); result < 0 {
		return 0, unix.Errno(-result)
	}
	return result, nil
}

// stealUserfaultfd returns a userfaultfd for the memory of a traced process.
// Only the process itself can make one, and it is left with no trace of it.
func stealUserfaultfd(pid int) (int, error) {
	theirs, err := injectSyscall(pid, unix.SYS_USERFAULTFD, userfaultfdFlags)
	if err != nil {
		return -1, fmt.Errorf("userfaultfd: %w", err)
	}
	defer func() { _, _ = injectSyscall(pid, unix.SYS_CLOSE, uint64(theirs)) }()
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, fmt.Errorf("pidfd_open: %w", err)
	}
	defer unix.Close(pidfd)
	ours, err := unix.PidfdGetfd(pidfd, theirs, 0)
	if err != nil {
		return -1, fmt.Errorf("pidfd_getfd: %w", err)
	}
	return ours, nil
}
