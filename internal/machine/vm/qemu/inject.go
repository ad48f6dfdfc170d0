package qemu

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

var syscallInstruction = []byte{0x0f, 0x05}

// injector makes a stopped, traced thread of QEMU run system calls. It does what an unpatched QEMU
// has no command for.
type injector struct {
	thread int
	// saved holds the registers with which the thread was stopped.
	saved unix.PtraceRegs
	// syscallAt is the address of a syscall instruction in the thread's code.
	syscallAt uint64
}

// newInjector saves the registers of a stopped thread. The caller must set syscallAt.
func newInjector(thread int) (*injector, error) {
	in := &injector{thread: thread}
	return in, unix.PtraceGetRegs(thread, &in.saved)
}

// peek returns the code at syscallAt, as many bytes as a syscall instruction has.
func (in *injector) peek() ([]byte, error) {
	code := make([]byte, len(syscallInstruction))
	_, err := unix.PtracePeekText(in.thread, uintptr(in.syscallAt), code)
	return code, err
}

// poke overwrites the code at syscallAt.
func (in *injector) poke(code []byte) error {
	_, err := unix.PtracePokeText(in.thread, uintptr(in.syscallAt), code)
	return err
}

// call runs one system call in the thread, and then restores the thread's registers.
func (in *injector) call(number uint64, args ...uint64) (int, error) {
	regs := in.saved
	regs.Rip = in.syscallAt
	regs.Rax = number
	// -1 tells the kernel that there is no interrupted system call to restart.
	regs.Orig_rax = ^uint64(0)
	argRegisters := []*uint64{&regs.Rdi, &regs.Rsi, &regs.Rdx, &regs.R10, &regs.R8, &regs.R9}
	for i, arg := range args {
		*argRegisters[i] = arg
	}
	if err := unix.PtraceSetRegs(in.thread, &regs); err != nil {
		return 0, err
	}
	// The registers are restored even if the step fails.
	stepErr := jail.Step(in.thread)
	readErr := unix.PtraceGetRegs(in.thread, &regs)
	restoreErr := unix.PtraceSetRegs(in.thread, &in.saved)
	if err := errors.Join(stepErr, readErr, restoreErr); err != nil {
		return 0, err
	}
	result := int(regs.Rax)
	if result < 0 {
		return 0, unix.Errno(-result)
	}
	return result, nil
}

// stealUserfaultfd returns a userfaultfd for the memory of a process that is stopped before its
// first instruction. Only the process itself can make such a descriptor, so it is made to, and its
// own copy is then closed.
func stealUserfaultfd(pid int) (int, error) {
	in, err := newInjector(pid)
	if err != nil {
		return -1, err
	}
	// The process has no other thread yet, so its first instruction can be replaced for a moment.
	in.syscallAt = in.saved.Rip
	original, err := in.peek()
	if err != nil {
		return -1, err
	}
	if err := in.poke(syscallInstruction); err != nil {
		return -1, err
	}
	// Restoring the code fails only if the process was killed.
	defer func() { _ = in.poke(original) }()
	theirs, err := in.call(unix.SYS_USERFAULTFD, userfaultfdFlags)
	if err != nil {
		return -1, fmt.Errorf("userfaultfd: %w", err)
	}
	defer func() { _, _ = in.call(unix.SYS_CLOSE, uint64(theirs)) }()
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

// inWaitingThread stops a thread, and calls use with an injector for it. QEMU's other threads run
// on meanwhile, so the code must not be changed. The thread must therefore be waiting in a system
// call, whose instruction the injector reuses. Otherwise inWaitingThread returns errBusy.
func inWaitingThread(thread int, use func(*injector) error) error {
	return jail.Interrupt(thread, func() error {
		in, err := newInjector(thread)
		if err != nil {
			return err
		}
		in.syscallAt = in.saved.Rip - uint64(len(syscallInstruction))
		code, err := in.peek()
		if err != nil {
			return err
		}
		if !bytes.Equal(code, syscallInstruction) {
			return errBusy
		}
		return use(in)
	})
}

var errBusy = errors.New("no thread of QEMU waits")

// mapOver replaces a region of the process's memory with a private mapping of a file. The file
// stays open in the process.
func (in *injector) mapOver(g region, path string) error {
	// The path is passed below the stack pointer, well past the 128 bytes that a function may use
	// there.
	const belowStack = 1024
	name := in.saved.Rsp - belowStack
	if _, err := unix.PtracePokeData(in.thread, uintptr(name), append([]byte(path), 0)); err != nil {
		return err
	}
	fd, err := in.call(unix.SYS_OPEN, name, unix.O_RDONLY|unix.O_CLOEXEC)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	const (
		protection = unix.PROT_READ | unix.PROT_WRITE
		flags      = unix.MAP_PRIVATE | unix.MAP_FIXED | unix.MAP_NORESERVE
	)
	_, err = in.call(unix.SYS_MMAP, g.start, g.end-g.start, protection, flags, uint64(fd), 0)
	return err
}
