package jail

import (
	"cmp"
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

// firstUID is where the VMMs' uids start. Each adds its pid, so no two on a host
// have the same. The range is one that systemd leaves unused.
const firstUID = 0x7000_0000

// Start returns a running VMM. ctx bounds only the start.
func (j *Jail) Start(ctx context.Context, spec Spec) (*Process, error) {
	l := &launch{Spec: spec, walls: j.walls, p: &Process{name: spec.Name, done: make(chan struct{})}}
	defer l.closeTemporary()
	err := l.describe(ctx, j.cgroups)
	if err == nil {
		started := make(chan error)
		go l.run(ctx, started)
		err = <-started
	}
	if err != nil {
		l.p.free()
		return nil, fmt.Errorf("start %s: %w", spec.Name, err)
	}
	return l.p, nil
}

// launch is a Start under way.
type launch struct {
	Spec
	walls walls
	p     *Process

	control, helperEnd *os.File // of a socket to the helper
	cgroup             *os.File
}

func (l *launch) closeTemporary() {
	for _, f := range []*os.File{l.control, l.helperEnd, l.cgroup} {
		_ = f.Close() // harmless for nil
	}
}

// describe makes the command, and what it needs on the host.
func (l *launch) describe(ctx context.Context, cgroups string) (err error) {
	p := l.p
	p.cmd = exec.CommandContext(context.WithoutCancel(ctx), l.Program, l.Args...)
	// Its own session keeps a terminal's Ctrl-C from it, so that it can be committed first.
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	p.cmd.SysProcAttr, p.cmd.Stdout, p.cmd.Stderr = attr, &p.console, &p.stderr
	p.cmd.Env, p.cmd.ExtraFiles = []string{}, slices.Clone(l.Inherit)
	p.console.lines = func(recent []byte) {
		if halted.Match(recent) {
			_ = p.cmd.Process.Kill()
		}
	}
	if cgroups != "" {
		p.cgroup = filepath.Join(cgroups, ownedName())
		if l.cgroup, err = makeCgroup(p.cgroup, l.Spec); err != nil {
			return err
		}
		attr.UseCgroupFD, attr.CgroupFD = true, int(l.cgroup.Fd())
	}
	if l.walls < landlockOnly {
		attr.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	} else {
		p.scratch = filepath.Join(sharedMemory, ownedName())
		p.cmd.Dir = p.scratch
		if err := os.Mkdir(p.scratch, 0o700); err != nil {
			return err
		}
	}
	if l.walls == userNamespace {
		// Any id but 0, which would get its capabilities back at exec.
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: 1, HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: 1, HostID: os.Getegid(), Size: 1}}
		attr.Cloneflags, attr.AmbientCaps = attr.Cloneflags|unix.CLONE_NEWUSER, []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW}
	}
	if l.walls == none {
		return l.openFolder(p.scratch)
	}
	if l.control, l.helperEnd, err = SocketPair(); err != nil {
		return err
	}
	p.cmd.Path, p.cmd.Args, p.cmd.Err = "/proc/self/exe", []string{helperName, strconv.Itoa(l.pass(l.helperEnd))}, nil
	p.cmd.Env = []string{"GOMAXPROCS=1"}
	return nil
}

// pass has the helper inherit f, and returns its descriptor there, or 0 for nil.
func (l *launch) pass(f *os.File) int {
	if f == nil {
		return 0
	}
	l.p.cmd.ExtraFiles = append(l.p.cmd.ExtraFiles, f)
	return 2 + len(l.p.cmd.ExtraFiles)
}

func (l *launch) openFolder(path string) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open its folder: %w", err)
	}
	if l.p.Folder = (&Folder{os.NewFile(uintptr(fd), l.Name)}); l.Prepare == nil {
		return nil
	}
	return l.Prepare(l.p.Folder)
}

// run starts the process, and stays until it has ended.
func (l *launch) run(ctx context.Context, started chan<- error) {
	// Tracing and Pdeathsig both belong to the thread that starts the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	p := l.p
	plan := plan{
		Walls: l.walls, Program: l.Program, Args: l.Args, Jailer: l.Jailer, KVM: l.KVM, Tap: l.Tap,
		Reads: append(libraries(l.Program), l.Reads...), Devices: l.Devices, Room: l.Room,
		FilesDir: l.pass(l.Files.Dir), FilesNamespace: l.pass(l.Files.Namespace),
		Memories: map[string]string{Memory: l.Files.Memory}, Disk: l.Files.Disk, MemoryOpensForWriting: l.MemoryOpensForWriting,
	}
	if l.LocksMemory {
		plan.Locked = uint64(l.MemoryBytes)
	}
	if l.Files.Late != "" {
		plan.Memories, plan.MemoryOpensForWriting = map[string]string{Late: l.Files.Late}, false
	}
	for i, name := range l.Files.Added {
		plan.Memories[Added(i+1)] = name
	}
	unblock := blockShutdownSignals()
	err := p.cmd.Start()
	unblock()
	if err != nil {
		started <- err
		return
	}
	if l.walls != none {
		plan.UID = firstUID + p.Pid()
		if err := l.guide(ctx, plan); err != nil {
			_ = p.cmd.Process.Kill()
			_ = p.cmd.Wait()
			if said := p.stderr.String(); said != "" {
				err = errors.New(said)
			}
			started <- cmp.Or(context.Cause(ctx), err)
			return
		}
	}
	started <- nil
	p.err = p.explain(p.cmd.Wait())
	close(p.done)
}

// guide gives the helper its plan, waits for the jail, and lets the VMM start.
func (l *launch) guide(ctx context.Context, plan plan) error {
	_ = l.helperEnd.Close() // so that the helper's end shows here
	defer context.AfterFunc(ctx, func() { _ = l.p.cmd.Process.Kill() })()
	err := json.NewEncoder(l.control).Encode(plan)
	if err == nil {
		l.p.Card, err = awaitReady(l.control)
	}
	if err == nil {
		err = l.openFolder(fmt.Sprintf("/proc/%d/cwd", l.p.Pid()))
	}
	if err != nil {
		return err
	}
	traced := l.AtExec != nil && seize(l.p.Pid()) == nil
	if err := json.NewEncoder(l.control).Encode(true); err != nil || !traced {
		return err
	}
	if err := awaitExec(l.p.Pid()); err != nil {
		return err
	}
	l.AtExec(l.p.Pid())
	return unix.PtraceDetach(l.p.Pid())
}

// SocketPair returns two connected sockets that support deadlines.
func SocketPair() (ours, theirs *os.File, err error) { return socketPair(unix.SOCK_STREAM) }

// DatagramPair is SocketPair for sockets that keep writes apart.
func DatagramPair() (ours, theirs *os.File, err error) { return socketPair(unix.SOCK_DGRAM) }

func socketPair(kind int) (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}
