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
package freeze

import (
	"errors"
	"fmt"
	"syscall"
)

// ErrUnknownKernel marks memory that does not hold a kernel as Ramet boots it.
var ErrUnknownKernel = errors.New("its kernel is not laid out as Ramet boots it")

func unknown(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnknownKernel, fmt.Sprintf(format, args...))
}

// These are constants of Linux on x86-64, which BTF does not describe.
const (
	signalPending  = 1 << 2  // TIF_SIGPENDING
	trapFreeze     = 1 << 23 // JOBCTL_TRAP_FREEZE
	kernelThread   = 1 << 21 // PF_KTHREAD
	stateBlocked   = 1 << 1  // TASK_UNINTERRUPTIBLE
	mountNoExec    = 1 << 2  // MNT_NOEXEC
	mountReadOnly  = 1 << 6  // MNT_READONLY
	fuseDeviceCode = 10<<20 | 229
)

// Plan is how to start a copy of a machine with its programs stopped.
type Plan struct {
	// Pages replace those of the machine's memory, by guest-physical page number.
	Pages map[int64][]byte
	// Busy lists the ids of the stopped threads that may first finish a system call.
	Busy []int
}

// planner makes one Plan.
type planner struct {
	*memory
	at   *Layout
	busy []int
}

// Programs plans to stop every program but the agent and the servers of FUSE file systems,
// without which a read of those would never end. hasInit says that process 1 is not the agent.
func Programs(read ReadPage, layout *Layout, hasInit bool) (Plan, error) {
	p := &planner{memory: newMemory(read), at: layout}
	processes := p.userProcesses()
	// Processes are listed oldest first, and the agent is the first that process 1 starts.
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
	p.usePageTable(p.pageTableOf(agent))

	spared := map[uint64]bool{p.pageTableOf(agent): true}
	for _, threads := range processes {
		switch first := threads[0]; {
		case p.spaceOf(first) == agentSpace: // the agent, or a child that has yet to call exec
		case p.servesFUSE(first):
			spared[p.pageTableOf(first)] = true
		case p.u32(first+p.at.taskPtrace) != 0 && p.spaceOf(p.u64(first+p.at.taskTracer)) == agentSpace:
			p.kill(first) // the agent waits for a command that it starts with a trace to stop or end
		default:
			p.stopProcess(threads)
		}
	}
	for _, table := range p.allPageTables(p.pageTableOf(agent)) {
		if !spared[table] {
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
	for _, node := range p.list(p.at.firstTask + p.at.taskProcesses) {
		leader := node - p.at.taskProcesses
		if p.u32(leader+p.at.taskFlags)&kernelThread != 0 {
			continue
		}
		var threads []uint64
		for _, node := range p.list(p.u64(leader+p.at.taskSignal) + p.at.signalThreads) {
			thread := node - p.at.taskThreads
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

func (p *planner) spaceOf(thread uint64) uint64 { return p.u64(thread + p.at.taskSpace) }

func (p *planner) pageTableOf(thread uint64) uint64 {
	return p.u64(p.spaceOf(thread) + p.at.spacePageTable)
}

func (p *planner) servesFUSE(thread uint64) bool {
	files := p.u64(thread + p.at.taskFiles)
	if files == 0 {
		return false
	}
	table := p.u64(files + p.at.filesTable)
	count, slots := uint64(p.u32(table+p.at.tableSize)), p.u64(table+p.at.tableSlots)
	for i := uint64(0); i < count && p.err == nil; i++ {
		file := p.u64(slots + 8*i)
		if file != 0 && p.u32(p.u64(file+p.at.fileInode)+p.at.inodeDevice) == fuseDeviceCode {
			return true
		}
	}
	return false
}

func signalBit(signal syscall.Signal) uint64 { return 1 << (signal - 1) }

func (p *planner) kill(thread uint64) {
	p.set(thread+p.at.taskPending+p.at.pendingSignals, signalBit(syscall.SIGKILL))
	p.set(thread+p.at.taskThreadFlags, signalPending)
}

func (p *planner) stopProcess(threads []uint64) {
	for _, thread := range threads {
		p.set(thread+p.at.taskJobControl, trapFreeze)
		p.set(thread+p.at.taskThreadFlags, signalPending)
		state := p.u32(thread + p.at.taskState)
		if state == 0 || state&stateBlocked != 0 || p.u32(thread+p.at.taskOnCPU) != 0 {
			p.busy = append(p.busy, int(p.u32(thread+p.at.taskID)))
		}
	}
	// A fork that is under way has a child that is on no list yet. The kernel keeps a set of
	// signals for each such child to start with. A new thread takes those of its process.
	signal := p.u64(threads[0] + p.at.taskSignal)
	for _, node := range p.list(signal + p.at.signalForks) {
		p.set(node-p.at.forkNode+p.at.forkSignals, signalBit(syscall.SIGSTOP))
		p.set(signal+p.at.signalPending+p.at.pendingSignals, signalBit(syscall.SIGSTOP))
	}
}

// allPageTables returns the top-level table of every address space, given that of one.
// The kernel links them in a ring through their struct pages, with its head in the kernel's image.
func (p *planner) allPageTables(known uint64) []uint64 {
	start := pageStructs + (known-directMap)/pageSize*p.at.pageStructSize + p.at.pageList
	tables := []uint64{known}
	for _, node := range p.list(start) {
		if node < kernelImage {
			tables = append(tables, directMap+(node-pageStructs)/p.at.pageStructSize*pageSize)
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
	for slot := table; slot < table+pageSize/2; slot += 8 {
		switch entry := p.u64(slot); {
		case entry&entryPresent == 0:
		case entry&entryNoExecute == 0:
			p.set(slot, entryNoExecute)
		default: // page-table isolation
			p.set(slot+pageSize, entryNoExecute)
		}
	}
}

// lockMounts covers the agent's root and every tmpfs. The agent's own program is on neither.
func (p *planner) lockMounts(agent uint64) {
	root := p.u64(p.u64(agent+p.at.taskFolders)+p.at.foldersRoot+p.at.pathMount) - p.at.mountPublic
	for queue := []uint64{root}; len(queue) > 0 && p.err == nil; queue = queue[1:] {
		mount := queue[0]
		public := mount + p.at.mountPublic
		kind := p.u64(p.u64(public+p.at.publicSuper) + p.at.superType)
		if mount == root || p.isText(p.u64(kind+p.at.typeName), "tmpfs") {
			p.set(public+p.at.publicFlags, mountNoExec|mountReadOnly)
		}
		for _, node := range p.list(mount + p.at.mountChildren) {
			queue = append(queue, node-p.at.mountSiblings)
		}
	}
}
