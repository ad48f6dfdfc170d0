package jail

import (
	"math"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// These are offsets in the kernel's struct seccomp_data.
const (
	numberOffset    = 0
	archOffset      = 4
	argumentsOffset = 16
)

// filter builds a seccomp program, which allows the calls that it has no rule for. A call may have only
// one rule.
type filter struct{ program []bpf.Instruction }

// condition holds if the bits of mask in a call's argument equal value. It sees only the low 32 bits of
// the argument, as the kernel does for an int.
type condition struct{ argument, mask, value uint32 }

func argumentIs(argument, value uint32) condition {
	return condition{argument: argument, mask: math.MaxUint32, value: value}
}

// returnIf returns the instructions that end the program with verdict if the condition holds, or with
// JumpNotEqual if it does not.
func (c condition) returnIf(test bpf.JumpTest, verdict bpf.RetConstant) []bpf.Instruction {
	return []bpf.Instruction{
		bpf.LoadAbsolute{Off: argumentsOffset + 8*c.argument, Size: 4},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: c.mask},
		bpf.JumpIf{Cond: test, Val: c.value, SkipFalse: 1},
		verdict,
	}
}

var allow = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}

func failWith(errno unix.Errno) bpf.RetConstant {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// newFilter returns a filter that admits only the calls of x86-64 up to the number newest. That leaves
// out the i386 and x32 calls, which a process may use at any time, and whose numbers differ.
func newFilter(newest uint32) *filter {
	return &filter{program: []bpf.Instruction{
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: unix.AUDIT_ARCH_X86_64, SkipFalse: 1},
		failWith(unix.ENOSYS),
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: newest, SkipFalse: 1},
		failWith(unix.ENOSYS),
	}}
}

// addRule has rule decide a call. Every path through rule must return, since the next rule expects the
// call's number in the accumulator.
func (f *filter) addRule(call uint32, rule ...bpf.Instruction) {
	f.program = append(f.program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipFalse: uint8(len(rule))})
	f.program = append(f.program, rule...)
}

func (f *filter) refuse(call uint32, errno unix.Errno) { f.addRule(call, failWith(errno)) }

// allowOnlyIf refuses a call unless all of the conditions hold.
func (f *filter) allowOnlyIf(call uint32, conditions ...condition) {
	var rule []bpf.Instruction
	for _, c := range conditions {
		rule = append(rule, c.returnIf(bpf.JumpNotEqual, failWith(unix.EPERM))...)
	}
	f.addRule(call, append(rule, allow)...)
}

// refuseIfAny refuses a call if any of the conditions holds.
func (f *filter) refuseIfAny(call uint32, conditions ...condition) {
	var rule []bpf.Instruction
	for _, c := range conditions {
		rule = append(rule, c.returnIf(bpf.JumpEqual, failWith(unix.EPERM))...)
	}
	f.addRule(call, append(rule, allow)...)
}

// install applies the filter to this thread, which must have no_new_privs set. Nothing can remove it: it
// stays through exec, and a filter that the VMM adds can only refuse more.
func (f *filter) install() error {
	raw, err := bpf.Assemble(append(f.program, allow))
	if err != nil {
		return err
	}
	instructions := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		instructions[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := unix.SockFprog{Len: uint16(len(instructions)), Filter: &instructions[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
