package jail

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// firstUID is where the VMMs' uids start. A VMM's uid is firstUID plus its pid, so no two VMMs on a
// host share a uid. systemd leaves this range unused.
const firstUID = 0x7000_0000

// Start returns a running VMM. ctx bounds only the start.
func (j *Jail) Start(ctx context.Context, spec Spec) (*Process, error) {
	if j.confinesNoFiles() {
		return nil, errNoConfinement
	}
	l := &launch{Spec: spec, level: j.level, landlockABI: j.landlockABI}
	l.process = &Process{name: spec.Name, done: make(chan struct{})}
	defer l.closeTemporary()
	err := l.prepareCommand(ctx, j.cgroups)
	if err == nil {
		started := make(chan error)
		go l.run(ctx, started)
		err = <-started
	}
	if err != nil {
		l.process.free()
		return nil, fmt.Errorf("start %s: %w", spec.Name, err)
	}
	return l.process, nil
}

// launch holds the state of one call of Start.
type launch struct {
	Spec
	level       level
	landlockABI int
	process     *Process

	// The files below are needed only until the VMM runs. Any of them may be nil.

	// control and helperEnd are the two ends of the socket to the helper.
	control, helperEnd *os.File
	cgroup             *os.File
}

func (l *launch) closeTemporary() {
	for _, f := range []*os.File{l.control, l.helperEnd, l.cgroup} {
		// Closing a nil file is harmless.
		_ = f.Close()
	}
}

// prepareCommand sets up the command that starts the VMM, and makes what that needs on the host.
// cgroups is the parent of the VMM's cgroup, or empty for no limits.
func (l *launch) prepareCommand(ctx context.Context, cgroups string) error {
	p := l.process
	p.cmd = exec.CommandContext(context.WithoutCancel(ctx), l.Program, l.Args...)
	// A session of its own keeps a terminal's Ctrl-C from the VMM, so that the daemon can commit
	// the guest first.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	p.cmd.Stdout = &p.console
	p.cmd.Stderr = &p.stderr
	p.cmd.Env = []string{}
	p.cmd.ExtraFiles = slices.Clone(l.Inherit)
	p.console.onLine = func(recent []byte) {
		if halted.Match(recent) {
			_ = p.cmd.Process.Kill()
		}
	}
	if cgroups != "" {
		if err := l.useCgroup(cgroups); err != nil {
			return err
		}
	}
	if l.level.hasNamespaces() {
		l.useNamespaces()
	} else if err := l.useScratchFolder(); err != nil {
		return err
	}
	if l.level == unconfined {
		return l.openFolder(p.scratch)
	}
	return l.useHelper()
}

// useCgroup has the command start in a new cgroup with the spec's limits.
func (l *launch) useCgroup(parent string) (err error) {
	p := l.process
	p.cgroup = filepath.Join(parent, ownedName())
	if l.cgroup, err = makeCgroup(p.cgroup, l.Spec); err != nil {
		return err
	}
	p.cmd.SysProcAttr.UseCgroupFD = true
	p.cmd.SysProcAttr.CgroupFD = int(l.cgroup.Fd())
	return nil
}

// useNamespaces has the command start in new namespaces.
func (l *launch) useNamespaces() {
	attr := l.process.cmd.SysProcAttr
	attr.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	if l.level != userNamespace {
		return
	}
	attr.Cloneflags |= unix.CLONE_NEWUSER
	// Any id would do but 0, which would get its capabilities back at exec.
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: 1, HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: 1, HostID: os.Getegid(), Size: 1}}
	// The helper needs these to mount and to make a TAP. It drops them before the VMM starts.
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW}
}

// useScratchFolder makes a working folder on the host, for a VMM that cannot have a tmpfs of its
// own.
func (l *launch) useScratchFolder() error {
	p := l.process
	p.scratch = filepath.Join(sharedMemory, ownedName())
	p.cmd.Dir = p.scratch
	return os.Mkdir(p.scratch, 0o700)
}

// useHelper has the command run the helper in place of the VMM.
func (l *launch) useHelper() (err error) {
	if l.control, l.helperEnd, err = SocketPair(); err != nil {
		return err
	}
	cmd := l.process.cmd
	cmd.Path = "/proc/self/exe"
	cmd.Args = []string{helperName, strconv.Itoa(l.inherit(l.helperEnd))}
	cmd.Env = []string{"GOMAXPROCS=1"}
	// A failure to look up Program no longer matters. A trial jail has no Program at all.
	cmd.Err = nil
	return nil
}

// inherit has the helper inherit f, and returns f's descriptor in the helper. It returns 0 if f is
// nil.
func (l *launch) inherit(f *os.File) int {
	if f == nil {
		return 0
	}
	cmd := l.process.cmd
	cmd.ExtraFiles = append(cmd.ExtraFiles, f)
	return unix.Stderr + len(cmd.ExtraFiles)
}

// openFolder opens the VMM's working folder, and lets Spec.Prepare fill it.
func (l *launch) openFolder(path string) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open its folder: %w", err)
	}
	l.process.Folder = &Folder{dir: os.NewFile(uintptr(fd), l.Name)}
	if l.Prepare == nil {
		return nil
	}
	return l.Prepare(l.process.Folder)
}

// makePlan returns the helper's plan, all but its UID. It adds to the files that the command
// inherits, so it must be called before the command starts.
func (l *launch) makePlan() plan {
	p := plan{
		Level:        l.level,
		LandlockABI:  l.landlockABI,
		Program:      l.Program,
		Args:         l.Args,
		Jailer:       l.Jailer,
		Reads:        append(libraries(l.Program), l.Reads...),
		Devices:      l.Devices,
		KVM:          l.KVM,
		Tap:          l.Tap,
		Listens:      l.Listens,
		ThreadSignal: l.ThreadSignal,
		FolderBytes:  l.FolderBytes,

		FilesDir:              l.inherit(l.Files.Dir),
		FilesNamespace:        l.inherit(l.Files.Namespace),
		Memories:              map[string]string{Memory: l.Files.Memory},
		Disk:                  l.Files.Disk,
		MemoryOpensForWriting: l.MemoryOpensForWriting,
	}
	if l.LocksMemory {
		p.LockedBytes = uint64(l.MemoryBytes)
	}
	if l.Files.Late != "" {
		p.Memories = map[string]string{Late: l.Files.Late}
		p.MemoryOpensForWriting = false
	}
	for i, name := range l.Files.Added {
		p.Memories[Added(i+1)] = name
	}
	return p
}

// run starts the process, and sends the outcome to started. If the process did start, run returns
// only when it has ended.
func (l *launch) run(ctx context.Context, started chan<- error) {
	// Tracing and Pdeathsig both belong to the thread that starts the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := l.start(ctx)
	started <- err
	if err != nil {
		return
	}
	p := l.process
	p.err = p.explain(p.cmd.Wait())
	close(p.done)
}

// start starts the command, and takes the helper as far as its exec. If it fails, no process is
// left.
func (l *launch) start(ctx context.Context) error {
	p := l.process
	plan := l.makePlan()
	unblock := blockShutdownSignals()
	err := p.cmd.Start()
	unblock()
	if err != nil || l.level == unconfined {
		return err
	}
	plan.UID = firstUID + p.Pid()
	err = l.directHelper(ctx, plan)
	if err == nil {
		return nil
	}
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	// The helper's own message says more than the error of its socket.
	if message := p.stderr.String(); message != "" {
		return errors.New(message)
	}
	return err
}

// directHelper is the parent's side of runHelper. It sends the plan, waits until the jail is built,
// and then orders the helper to start the VMM.
func (l *launch) directHelper(ctx context.Context, plan plan) (err error) {
	p := l.process
	// With this copy closed, a read of the control socket ends when the helper does.
	_ = l.helperEnd.Close()
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })()
	orders := json.NewEncoder(l.control)
	if err := orders.Encode(plan); err != nil {
		return err
	}
	if p.Card, err = awaitReady(l.control); err != nil {
		return err
	}
	if err := l.openFolder(fmt.Sprintf("/proc/%d/cwd", p.Pid())); err != nil {
		return err
	}
	traced := l.AtExec != nil && seize(p.Pid()) == nil
	if err := orders.Encode(true); err != nil {
		return err
	}
	if !traced {
		return nil
	}
	if err := awaitExec(p.Pid()); err != nil {
		return err
	}
	l.AtExec(p.Pid())
	return unix.PtraceDetach(p.Pid())
}
