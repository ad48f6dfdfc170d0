package trace

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// signature says how to print the arguments of a system call, with one letter for each:
//
//	d  an int
//	l  a long
//	x  flags or a pointer, in hexadecimal
//	o  a file mode, in octal
//	s  a path or another string
//	a  a socket address, whose length is the next argument
//
// For a call that is not listed, all six registers are printed.
func signature(number uint64) string {
	switch number {
	case unix.SYS_GETPID, unix.SYS_GETPPID, unix.SYS_GETTID, unix.SYS_GETUID, unix.SYS_GETEUID,
		unix.SYS_GETGID, unix.SYS_GETEGID, unix.SYS_GETPGRP,
		unix.SYS_SETSID, unix.SYS_FORK, unix.SYS_VFORK, unix.SYS_SYNC, unix.SYS_SCHED_YIELD, unix.SYS_RT_SIGRETURN:
		return ""
	case unix.SYS_CLOSE, unix.SYS_DUP, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_FSYNC, unix.SYS_FDATASYNC,
		unix.SYS_FCHDIR, unix.SYS_SETUID, unix.SYS_SETGID:
		return "d"
	case unix.SYS_DUP2, unix.SYS_KILL, unix.SYS_LISTEN, unix.SYS_SHUTDOWN, unix.SYS_SETPGID, unix.SYS_FLOCK:
		return "dd"
	case unix.SYS_SOCKET, unix.SYS_DUP3, unix.SYS_TGKILL:
		return "ddd"
	case unix.SYS_READ, unix.SYS_WRITE, unix.SYS_READV, unix.SYS_WRITEV, unix.SYS_GETDENTS64:
		return "dxl"
	case unix.SYS_PREAD64, unix.SYS_PWRITE64:
		return "dxll"
	case unix.SYS_LSEEK:
		return "dld"
	case unix.SYS_FTRUNCATE:
		return "dl"
	case unix.SYS_FSTAT, unix.SYS_FSTATFS, unix.SYS_CLOCK_GETTIME:
		return "dx"
	case unix.SYS_IOCTL, unix.SYS_FCNTL, unix.SYS_SENDMSG, unix.SYS_RECVMSG,
		unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_ACCEPT:
		return "dxx"
	case unix.SYS_WAIT4, unix.SYS_ACCEPT4, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_PRLIMIT64:
		return "dxxx"
	case unix.SYS_BRK, unix.SYS_PIPE, unix.SYS_UNAME, unix.SYS_SET_TID_ADDRESS, unix.SYS_SYSINFO:
		return "x"
	case unix.SYS_MUNMAP, unix.SYS_GETCWD, unix.SYS_PIPE2, unix.SYS_SET_ROBUST_LIST,
		unix.SYS_CLONE3, unix.SYS_ARCH_PRCTL:
		return "xl"
	case unix.SYS_MPROTECT, unix.SYS_MADVISE, unix.SYS_GETRANDOM, unix.SYS_POLL:
		return "xld"
	case unix.SYS_MMAP:
		return "xlxxdl"
	case unix.SYS_CHDIR, unix.SYS_CHROOT, unix.SYS_RMDIR, unix.SYS_UNLINK:
		return "s"
	case unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_STATFS, unix.SYS_ACCESS,
		unix.SYS_UMOUNT2, unix.SYS_TRUNCATE, unix.SYS_UTIMES:
		return "sx"
	case unix.SYS_MKDIR, unix.SYS_CHMOD, unix.SYS_CREAT, unix.SYS_MKNOD:
		return "so"
	case unix.SYS_OPEN:
		return "sxo"
	case unix.SYS_EXECVE, unix.SYS_READLINK, unix.SYS_LISTXATTR, unix.SYS_LLISTXATTR:
		return "sxx"
	case unix.SYS_CHOWN, unix.SYS_LCHOWN:
		return "sdd"
	case unix.SYS_RENAME, unix.SYS_LINK, unix.SYS_SYMLINK:
		return "ss"
	case unix.SYS_GETXATTR, unix.SYS_LGETXATTR, unix.SYS_SETXATTR, unix.SYS_LSETXATTR:
		return "ssxl"
	case unix.SYS_MOUNT:
		return "sssx"
	case unix.SYS_OPENAT:
		return "dsxo"
	case unix.SYS_MKDIRAT, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_MKNODAT:
		return "dso"
	case unix.SYS_UNLINKAT, unix.SYS_FACCESSAT:
		return "dsx"
	case unix.SYS_NEWFSTATAT, unix.SYS_FACCESSAT2, unix.SYS_READLINKAT, unix.SYS_UTIMENSAT, unix.SYS_OPENAT2:
		return "dsxx"
	case unix.SYS_STATX, unix.SYS_EXECVEAT:
		return "dsxxx"
	case unix.SYS_FCHOWNAT:
		return "dsddx"
	case unix.SYS_RENAMEAT:
		return "dsds"
	case unix.SYS_RENAMEAT2, unix.SYS_LINKAT:
		return "dsdsx"
	case unix.SYS_SYMLINKAT:
		return "sds"
	case unix.SYS_CONNECT, unix.SYS_BIND:
		return "dad"
	case unix.SYS_SENDTO:
		return "dxlxad"
	}
	return "xxxxxx"
}

// formatArguments prints the arguments of the system call that a stopped thread is entering. An
// argument that points to unreadable memory is printed as a pointer.
func formatArguments(thread int, number uint64, registers [6]uint64) (args []string) {
	const modeBits = 0o177777
	for i, format := range signature(number) {
		value := registers[i]
		arg := "0x" + strconv.FormatUint(value, 16)
		switch format {
		case 'd':
			arg = strconv.Itoa(int(int32(value)))
		case 'l':
			arg = strconv.FormatInt(int64(value), 10)
		case 'o':
			arg = "0" + strconv.FormatUint(value&modeBits, 8)
		case 's':
			if path, ok := readPath(thread, value); ok {
				arg = strconv.Quote(path)
			}
		case 'a':
			size := min(registers[i+1], unix.SizeofSockaddrUnix)
			if address := formatAddress(readMemory(thread, value, size)); address != "" {
				arg = address
			}
		}
		args = append(args, arg)
	}
	return args
}

// readMemory returns up to size bytes of a thread's memory, or as many as can be read.
func readMemory(thread int, address, size uint64) []byte {
	// The extra byte gives data an address even if size is 0.
	data := make([]byte, size+1)
	local := []unix.Iovec{{Base: &data[0], Len: size}}
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: int(size)}}
	n, _ := unix.ProcessVMReadv(thread, local, remote, 0)
	return data[:max(n, 0)]
}

// readPath reads a C string from a thread's memory. It tries a short read first, since most paths
// are short.
func readPath(thread int, at uint64) (string, bool) {
	for _, size := range []uint64{256, unix.PathMax} {
		if path, _, ok := bytes.Cut(readMemory(thread, at, size), []byte{0}); ok {
			return string(path), true
		}
	}
	return "", false
}

// formatAddress prints a struct sockaddr for a Unix socket, IPv4 or IPv6. It returns "" for any
// other.
func formatAddress(sockaddr []byte) string {
	// The family takes the first two bytes. A path or a port follows it.
	var ip netip.Addr
	switch {
	case len(sockaddr) > 2 && sockaddr[0] == unix.AF_UNIX:
		// The first byte is kept whatever it is, since an abstract name starts with a NUL.
		rest, _, _ := bytes.Cut(sockaddr[3:], []byte{0})
		return strconv.Quote(string(sockaddr[2:3]) + string(rest))
	case len(sockaddr) >= 8 && sockaddr[0] == unix.AF_INET:
		ip = netip.AddrFrom4([4]byte(sockaddr[4:]))
	case len(sockaddr) >= 24 && sockaddr[0] == unix.AF_INET6:
		ip = netip.AddrFrom16([16]byte(sockaddr[8:]))
	default:
		return ""
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(sockaddr[2:])).String()
}
