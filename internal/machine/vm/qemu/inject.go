package qemu

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

var syscallInstruction = []byte{0x0f, 0x05}

// injector makes a stopped, traced thread run system calls.
type injector struct {
	thread int
	saved  unix.PtraceRegs
	at     uint64 // a syscall instruction
}

// call leaves the thread as it was.
func (in *injector) call(number uint64, args ...uint64) (result int, err error) {
	regs := in.saved
	regs.Rip, regs.Rax, regs.Orig_rax = in.at, number, ^uint64(0) // with no call to restart
	for i, arg := range args {
		*[]*uint64{&regs.Rdi, &regs.Rsi, &regs.Rdx, &regs.R10, &regs.R8, &regs.R9}[i] = arg
	}
	if err = unix.PtraceSetRegs(in.thread, &regs); err == nil {
		err = errors.Join(jail.Step(in.thread), unix.PtraceGetRegs(in.thread, &regs), unix.PtraceSetRegs(in.thread, &in.saved))
	}
	if result = int(regs.Rax); err == nil && result < 0 {
		err = unix.Errno(-result)
	}
	return result, err
}

// stealUserfaultfd returns a userfaultfd for the memory of a traced process.
// Only the process itself can make one, and it is left with no trace of it.
func stealUserfaultfd(pid int) (int, error) {
	in, code := injector{thread: pid}, make([]byte, len(syscallInstruction))
	err := unix.PtraceGetRegs(pid, &in.saved)
	if in.at = in.saved.Rip; err == nil {
		_, err = unix.PtracePeekText(pid, uintptr(in.at), code)
	}
	if err == nil {
		_, err = unix.PtracePokeText(pid, uintptr(in.at), syscallInstruction)
	}
	if err != nil {
		return -1, err
	}
	defer func() { _, _ = unix.PtracePokeText(pid, uintptr(in.at), code) }() // fails only if it was killed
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

// inWaitingThread calls use with a thread that waits in a system call. Others
// run on meanwhile, so its code is not changed: it has the instruction already.
func inWaitingThread(thread int, use func(*injector) error) error {
	return jail.Interrupt(thread, func() error {
		in, code := injector{thread: thread}, make([]byte, len(syscallInstruction))
		err := unix.PtraceGetRegs(thread, &in.saved)
		if in.at = in.saved.Rip - uint64(len(code)); err == nil {
			_, err = unix.PtracePeekText(thread, uintptr(in.at), code)
		}
		if err != nil || !bytes.Equal(code, syscallInstruction) {
			return cmp.Or(err, errBusy)
		}
		return use(&in)
	})
}

var errBusy = errors.New("no thread of QEMU waits")

// mapOver replaces a region of the process's memory with a private mapping of a file,
// which stays open.
func (in *injector) mapOver(g region, path string) error {
	const belowStack = 1024 // past the 128 bytes that a function may use there
	name := in.saved.Rsp - belowStack
	if _, err := unix.PtracePokeData(in.thread, uintptr(name), append([]byte(path), 0)); err != nil {
		return err
	}
	fd, err := in.call(unix.SYS_OPEN, name, unix.O_RDONLY|unix.O_CLOEXEC)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	_, err = in.call(unix.SYS_MMAP, g.start, g.end-g.start, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_FIXED|unix.MAP_NORESERVE, uint64(fd), 0)
	return err
}
