package jail

import (
	"os"

	"golang.org/x/sys/unix"
)

// This file says which system calls a VMM is refused. A VMM without a uid of its own has all the rights
// of the daemon's user. Landlock keeps it from opening that user's files, and from reading or tracing
// that user's processes. These rules close the ways around Landlock, as far back as its first version.

// newestSyscall is the last call that the rules take into account. Later calls look as if the kernel
// lacked them, since some are new ways to do what is refused here.
const newestSyscall = unix.SYS_MSEAL

var refusedSyscalls = []uint32{
	// The daemon's socket, D-Bus and ssh-agent trust any caller with the user's uid.
	unix.SYS_CONNECT,
	// io_uring makes its calls where no filter sees them.
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,

	// These change a file without opening it for writing.
	unix.SYS_TRUNCATE,
	unix.SYS_CHMOD, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2,
	unix.SYS_CHOWN, unix.SYS_FCHOWN, unix.SYS_LCHOWN, unix.SYS_FCHOWNAT,
	unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT, unix.SYS_UTIMENSAT,
	unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR,
	unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR,

	// These reach what the user's programs keep in the kernel.
	unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL,
	unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL,
	unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
	unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
	unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,

	// These look into other processes, or act on them.
	unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PERF_EVENT_OPEN, unix.SYS_BPF,
	unix.SYS_PIDFD_GETFD, unix.SYS_PIDFD_SEND_SIGNAL,
	unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET,
	unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER,

	// A child could outlive the VMM, and a new user namespace would give it capabilities.
	unix.SYS_FORK, unix.SYS_VFORK, unix.SYS_UNSHARE, unix.SYS_SETNS,
}

// syscallFilter returns the filter for the plan's VMM, which this process is about to become.
func (p *plan) syscallFilter() *filter {
	f := newFilter(newestSyscall)
	if !p.Level.hasNamespaces() {
		p.confineSignals(f)
	}
	for _, call := range refusedSyscalls {
		f.refuse(call, unix.EPERM)
	}
	refuseOpeningAroundLandlock(f)

	// A datagram socket can send to any address without connecting, so only streams may be made.
	const socketTypeMask = 0xf
	unixStream := []condition{argumentIs(0, unix.AF_UNIX), {argument: 1, mask: socketTypeMask, value: unix.SOCK_STREAM}}
	f.allowOnlyIf(unix.SYS_SOCKETPAIR, unixStream...)
	if p.Listens {
		f.allowOnlyIf(unix.SYS_SOCKET, unixStream...)
	} else {
		f.refuse(unix.SYS_SOCKET, unix.EPERM)
		f.refuse(unix.SYS_BIND, unix.EPERM)
	}

	// A filter cannot read the flags of clone3. On ENOSYS, the C library falls back on clone.
	f.refuse(unix.SYS_CLONE3, unix.ENOSYS)
	f.allowOnlyIf(unix.SYS_CLONE, condition{argument: 0, mask: unix.CLONE_THREAD, value: unix.CLONE_THREAD})
	// The pid 0 stands for the caller.
	f.allowOnlyIf(unix.SYS_PRLIMIT64, argumentIs(0, 0))
	return f
}

// refuseOpeningAroundLandlock refuses the flags with which open could change a file that the VMM may
// not write. Before its third version, Landlock looks only at the access mode, and ignores O_TRUNC.
func refuseOpeningAroundLandlock(f *filter) {
	for _, call := range []struct{ number, flagsArgument uint32 }{{unix.SYS_OPEN, 1}, {unix.SYS_OPENAT, 2}} {
		truncatesReadOnly := condition{argument: call.flagsArgument, mask: unix.O_ACCMODE | unix.O_TRUNC, value: unix.O_RDONLY | unix.O_TRUNC}
		// Linux takes this mode as neither reading nor writing, so Landlock allows it for every file.
		asksForNoAccess := condition{argument: call.flagsArgument, mask: unix.O_ACCMODE, value: unix.O_ACCMODE}
		f.refuseIfAny(call.number, truncatesReadOnly, asksForNoAccess)
	}
	// A filter cannot read the flags of openat2. On ENOSYS, programs fall back on openat.
	f.refuse(unix.SYS_OPENAT2, unix.ENOSYS)
}

// confineSignals keeps a VMM that can see other processes from signalling them.
func (p *plan) confineSignals(f *filter) {
	// These name a process that the kernel is to signal when a descriptor is ready.
	const fioSetOwn = 0x8901
	f.refuseIfAny(unix.SYS_IOCTL, argumentIs(1, fioSetOwn), argumentIs(1, unix.SIOCSPGRP))
	f.refuseIfAny(unix.SYS_FCNTL, argumentIs(1, unix.F_SETOWN), argumentIs(1, unix.F_SETOWN_EX))

	for _, call := range []uint32{unix.SYS_KILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO} {
		f.allowOnlyIf(call, argumentIs(0, uint32(os.Getpid())))
	}
	// tkill names only a thread, and a filter cannot tell whose that is.
	if p.ThreadSignal == 0 {
		f.refuse(unix.SYS_TKILL, unix.EPERM)
	} else {
		f.allowOnlyIf(unix.SYS_TKILL, argumentIs(1, uint32(p.ThreadSignal)))
	}
}
