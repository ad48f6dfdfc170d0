// Package freeze stops a guest's programs before its vCPUs start. It reads the structures of
// the guest's kernel from a commit's memory, and returns the few pages to change in a
// throwaway copy so that only the agent runs there. The guest takes no part, so this works
// with every agent and VMM, and costs a commit nothing.
//
// A vCPU may have been paused at any instruction, so three changes back each other up:
//
//   - Each thread is marked as the cgroup freezer would mark it. It finishes the system call
//     that it is in, if any, and then sleeps in the kernel for good.
//   - Each address space is made non-executable. A thread that was paused in user mode
//     therefore faults at its next instruction, and meets that mark.
//   - File systems become read-only and non-executable, so that a command or a job that the
//     agent was just about to start can do nothing.
//
// The guest may have written any bytes at all, so none is trusted and every walk is bounded.
//
// Start at Programs. It reads the guest through the type memory, and needs a Layout from FindLayout
// to know where the kernel keeps each field.
package freeze

import (
	"errors"
	"fmt"
	"syscall"
)

// ErrUnknownKernel marks memory that does not hold a kernel as Ramet boots it.
var ErrUnknownKernel = errors.New("its kernel is not laid out as Ramet boots it")

// unknown returns an error that wraps ErrUnknownKernel.
func unknown(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnknownKernel, fmt.Sprintf(format, args...))
}

// These are constants of Linux on x86-64, which BTF does not describe.
const (
	signalPending = 1 << 2  // TIF_SIGPENDING
	trapFreeze    = 1 << 23 // JOBCTL_TRAP_FREEZE
	kernelThread  = 1 << 21 // PF_KTHREAD
	stateBlocked  = 1 << 1  // TASK_UNINTERRUPTIBLE
	mountNoExec   = 1 << 2  // MNT_NOEXEC
	mountReadOnly = 1 << 6  // MNT_READONLY
	stateRunning  = 0       // TASK_RUNNING

	// fuseDeviceCode is the kernel's own dev_t for /dev/fuse, with major 10 and minor 229.
	fuseDeviceCode = 10<<20 | 229
)

// Plan is how to start a copy of a machine with its programs stopped.
type Plan struct {
	// Pages replace those of the machine's memory, by guest-physical page number.
	Pages map[int64][]byte
	// Busy lists the ids of the stopped threads that may first finish a system call.
	Busy []int
}

// planner makes one Plan. In its methods a thread is the address of a task_struct, and a page table
// is the address of the top-level table of an address space.
type planner struct {
	*memory
	layout *Layout
	busy   []int
}

// Programs returns the plan that stops every program but the agent and the servers of FUSE file
// systems. Without those servers, a read of their files would never end. hasInit says that process
// 1 is an init, and not the agent.
func Programs(read ReadPage, layout *Layout, hasInit bool) (Plan, error) {
	p := &planner{memory: newMemory(read), layout: layout}
	processes := p.userProcesses()
	// Processes are listed oldest first. Beside an init, the agent is the first child of process 1.
	agentIndex := 0
	if hasInit {
		agentIndex = 1
	}
	if len(processes) <= agentIndex {
		p.fail(unknown("it has no agent"))
		return Plan{}, p.err
	}
	agent := processes[agentIndex][0]
	agentSpace := p.spaceOf(agent)
	agentTable := p.pageTableOf(agent)
	p.usePageTable(agentTable)

	sparedTables := map[uint64]bool{agentTable: true}
	for _, threads := range processes {
		switch first := threads[0]; {
		case p.spaceOf(first) == agentSpace:
			// This is the agent, or a child of it that has yet to call exec.
		case p.servesFUSE(first):
			sparedTables[p.pageTableOf(first)] = true
		case p.isTracedFrom(first, agentSpace):
			// The agent is starting this command with a trace, and waits until the command stops or
			// ends. A frozen command would do neither.
			p.kill(first)
		default:
			p.stopProcess(threads)
		}
	}
	for _, table := range p.allPageTables(agentTable) {
		if !sparedTables[table] {
			p.forbidExecution(table)
		}
	}
	p.lockMounts(agent)
	if p.err != nil {
		return Plan{}, p.err
	}
	return Plan{Pages: p.changed, Busy: p.busy}, nil
}

// userProcesses returns the living threads of each process that is not the kernel's own.
func (p *planner) userProcesses() (processes [][]uint64) {
	for _, node := range p.list(p.layout.firstTask + p.layout.taskProcesses) {
		leader := node - p.layout.taskProcesses
		if p.u32(leader+p.layout.taskFlags)&kernelThread != 0 {
			continue
		}
		var threads []uint64
		for _, node := range p.list(p.u64(leader+p.layout.taskSignal) + p.layout.signalThreads) {
			thread := node - p.layout.taskThreads
			if p.spaceOf(thread) != 0 {
				threads = append(threads, thread)
			}
		}
		if len(threads) > 0 {
			processes = append(processes, threads)
		}
	}
	return processes
}

// spaceOf returns the address of a thread's address space, or 0 if the thread has exited.
func (p *planner) spaceOf(thread uint64) uint64 { return p.u64(thread + p.layout.taskSpace) }

// isTracedFrom reports whether a thread is under ptrace by a tracer in the given address space.
func (p *planner) isTracedFrom(thread, space uint64) bool {
	return p.u32(thread+p.layout.taskPtrace) != 0 && p.spaceOf(p.u64(thread+p.layout.taskTracer)) == space
}

func (p *planner) pageTableOf(thread uint64) uint64 {
	return p.u64(p.spaceOf(thread) + p.layout.spacePageTable)
}

// servesFUSE reports whether a thread has /dev/fuse open.
func (p *planner) servesFUSE(thread uint64) bool {
	files := p.u64(thread + p.layout.taskFiles)
	if files == 0 {
		return false
	}
	table := p.u64(files + p.layout.filesTable)
	count := uint64(p.u32(table + p.layout.tableSize))
	slots := p.u64(table + p.layout.tableSlots)
	for i := uint64(0); i < count && p.err == nil; i++ {
		file := p.u64(slots + 8*i)
		if file != 0 && p.u32(p.u64(file+p.layout.fileInode)+p.layout.inodeDevice) == fuseDeviceCode {
			return true
		}
	}
	return false
}

func signalBit(signal syscall.Signal) uint64 { return 1 << (signal - 1) }

// kill makes SIGKILL pending for a thread.
func (p *planner) kill(thread uint64) {
	p.setBits(thread+p.layout.taskPending+p.layout.pendingSignals, signalBit(syscall.SIGKILL))
	p.setBits(thread+p.layout.taskThreadFlags, signalPending)
}

// stopProcess marks each thread of a process as frozen, and notes those that may be in the middle
// of a system call.
func (p *planner) stopProcess(threads []uint64) {
	for _, thread := range threads {
		p.setBits(thread+p.layout.taskJobControl, trapFreeze)
		p.setBits(thread+p.layout.taskThreadFlags, signalPending)
		state := p.u32(thread + p.layout.taskState)
		if state == stateRunning || state&stateBlocked != 0 || p.u32(thread+p.layout.taskOnCPU) != 0 {
			p.busy = append(p.busy, int(p.u32(thread+p.layout.taskID)))
		}
	}
	// The child of a fork that is under way is on no list yet, and so cannot be marked. But the
	// kernel keeps a set of signals for each such child to start with, and a new thread takes the
	// pending signals of its process. SIGSTOP goes into both sets.
	signal := p.u64(threads[0] + p.layout.taskSignal)
	for _, node := range p.list(signal + p.layout.signalForks) {
		p.setBits(node-p.layout.forkNode+p.layout.forkSignals, signalBit(syscall.SIGSTOP))
		p.setBits(signal+p.layout.signalPending+p.layout.pendingSignals, signalBit(syscall.SIGSTOP))
	}
}

// allPageTables returns the page table of every address space, given any one of them. The kernel
// links the tables in a ring through their struct pages. The ring's head is in the kernel's image,
// and is no table.
func (p *planner) allPageTables(known uint64) []uint64 {
	start := pageStructs + (known-directMap)/pageSize*p.layout.pageStructSize + p.layout.pageList
	tables := []uint64{known}
	for _, node := range p.list(start) {
		if node < kernelImage {
			tables = append(tables, directMap+(node-pageStructs)/p.layout.pageStructSize*pageSize)
		}
	}
	return tables
}

// forbidExecution marks as non-executable the lower half of a top-level table, which maps the program.
//
// With page-table isolation, an address space has two such tables: the kernel uses the one at
// table, and user mode the one in the next page. Linux itself marks the program's entries in the
// first as non-executable, so an entry that is marked already means that the second must be changed.
func (p *planner) forbidExecution(table uint64) {
	for slot := table; slot < table+pageSize/2; slot += entrySize {
		switch entry := p.u64(slot); {
		case entry&entryPresent == 0:
		case entry&entryNoExecute == 0:
			p.setBits(slot, entryNoExecute)
		default:
			// The guest uses page-table isolation.
			p.setBits(slot+pageSize, entryNoExecute)
		}
	}
}

// lockMounts makes the agent's root file system and every tmpfs read-only and non-executable. The
// agent's own program is on neither, so it can still start its helpers.
func (p *planner) lockMounts(agent uint64) {
	root := p.u64(p.u64(agent+p.layout.taskFolders)+p.layout.foldersRoot+p.layout.pathMount) - p.layout.mountVFS
	for queue := []uint64{root}; len(queue) > 0 && p.err == nil; queue = queue[1:] {
		mount := queue[0]
		vfsmount := mount + p.layout.mountVFS
		kind := p.u64(p.u64(vfsmount+p.layout.vfsSuper) + p.layout.superType)
		if mount == root || p.hasString(p.u64(kind+p.layout.typeName), "tmpfs") {
			p.setBits(vfsmount+p.layout.vfsFlags, mountNoExec|mountReadOnly)
		}
		for _, node := range p.list(mount + p.layout.mountChildren) {
			queue = append(queue, node-p.layout.mountSiblings)
		}
	}
}
