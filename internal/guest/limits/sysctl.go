package limits

import "slices"

const (
	sysctlRoot = "/proc/sys/"

	kib      = 1 << 10
	mib      = 1 << 20
	pageSize = 4 * kib
	// bytesPerThread lets the threads' kernel stacks, of 16 KiB each, take an eighth of the memory.
	bytesPerThread = 128 * kib
)

// sysctlsFor returns, to within a few percent, what Linux 6.12 gives each sysctl that depends on the
// memory. It leaves out the kernel's minimums, and has 0 for a number that is the same at every size.
// pid_max is not among them, since it follows the ceiling on vCPUs, which never changes.
func sysctlsFor(bootMemory, memory int64) map[string][]int64 {
	// The kernel cannot use added memory for its own buffers. Beyond this, sockets could take all of
	// the memory that it can use.
	socketPages := min(memory, 4*bootMemory) / pageSize
	sysctls := map[string][]int64{
		"kernel/threads-max":           {memory / bytesPerThread},
		"fs/file-max":                  {memory / (10 * kib)},
		"fs/epoll/max_user_watches":    {memory / 4600},
		"fs/inotify/max_user_watches":  {min(memory/(130*kib), 1<<20)},
		"fs/fanotify/max_user_marks":   {min(memory/(122*kib), 1<<20)},
		"net/ipv4/tcp_mem":             {socketPages * 3 / 64, socketPages / 16, socketPages * 3 / 32},
		"net/ipv4/udp_mem":             {socketPages * 3 / 32, socketPages / 8, socketPages * 3 / 16},
		"net/ipv4/tcp_rmem":            {0, 0, min(memory/128, 6*mib)},
		"net/ipv4/tcp_wmem":            {0, 0, min(memory/128, 4*mib)},
		"net/ipv4/tcp_max_orphans":     {min(memory/(256*kib), 1<<18)},
		"net/ipv4/tcp_max_tw_buckets":  {min(memory/(256*kib), 1<<18)},
		"net/ipv4/tcp_max_syn_backlog": {min(memory/(16*mib), 1<<12)},
	}
	for _, kind := range []string{"cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"} {
		sysctls["user/max_"+kind+"_namespaces"] = []int64{memory / bytesPerThread / 2}
	}
	return sysctls
}

// raiseSysctls raises each sysctl under root that is still as recorded, and records its new value.
func (r record) raiseSysctls(root string, memory int64) {
	for name, raised := range sysctlsFor(r.bootMemory, memory) {
		current := readNumbers(root + name)
		if len(current) != len(raised) || !slices.Equal(current, r.sysctls[name]) {
			continue
		}
		for i := range raised {
			raised[i] = max(raised[i], current[i])
		}
		if err := writeNumbers(root+name, raised...); err == nil {
			r.sysctls[name] = raised
		}
	}
}
