package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"syscall"
	"time"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/guest/job"
)

// These are the exit codes that a shell gives when it cannot run a program.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// command is a process that the host asked for. While it runs, its methods are called with the
// agent's mu held. Once it is reaped, finish owns it.
type command struct {
	*stdio
	handle  uint64
	pid     int
	cgroup  *cgroup
	started time.Time
	// earlierOOMKills is the cgroup's count before this command, since cgroups are reused.
	earlierOOMKills int
	// traceDone is closed once the command's trace is complete. It is nil if there is no trace.
	traceDone chan struct{}
}

// refusal is an error of launch that the host explains to the user in a way of its own.
type refusal struct {
	error
	why guestproto.Refusal
}

// start runs a command, and answers m with Started or Refused.
func (a *agent) start(m *guestproto.Start) {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := a.launch(m)
	if err == nil {
		return
	}
	why := guestproto.RefusedOther
	if refused, ok := errors.AsType[refusal](err); ok {
		why = refused.why
	}
	a.link.Send(&guestproto.Refused{Handle: m.Handle, Why: why, Detail: err.Error()})
}

// launch sends Started, or returns why the command is refused. A program that cannot be run is no
// refusal: as in a shell, the command starts and then exits with 126 or 127. The caller holds mu.
func (a *agent) launch(m *guestproto.Start) error {
	account, err := lookupUser(m.User)
	if err != nil {
		return refusal{err, guestproto.RefusedUser}
	}
	// The agent enters the folder itself, as root, and the child inherits it.
	cwd := workingFolder(m.Cwd, m.WorkDir, account.Home)
	if err := unix.Chdir(cwd); err != nil {
		return refusal{fmt.Errorf("%s: %w", cwd, err), guestproto.RefusedCwd}
	}
	defer func() { _ = unix.Chdir("/") }()

	c, err := a.newCommand(m, account)
	if err != nil {
		return err
	}
	defer c.closeChildEnds()

	argv := commandLine(m)
	a.dropTraces(m.Recorded)
	if m.Trace {
		// Only the thread that starts a traced process can hand it over to the tracer.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	env := environment(m, account.Home)
	if bundle := a.trust.bundle(); bundle != "" {
		env = withBundleVariables(env, bundle, m.PrivateCA)
	}
	program := argv[0]
	if m.Login {
		login := findLogin("/etc/passwd", m.User, account.Uid)
		program = login.shell
		argv = login.commandLine(m.Line)
		env = login.withVariables(env, c.terminal)
	}
	c.pid, err = c.spawn(program, argv, env, account, m.Trace)
	a.link.Send(&guestproto.Started{Handle: m.Handle, Cwd: cwd, PID: int64(c.pid)})
	c.startPumps()
	if err != nil {
		a.reportCannotRun(c, program, err)
		return nil
	}
	a.byHandle[c.handle] = c
	a.byPID[c.pid] = c
	a.childless = false
	if m.Trace {
		a.startTracer(c)
	}
	return nil
}

// newCommand gets a cgroup and the standard streams for a command that is about to start. The
// caller holds mu.
func (a *agent) newCommand(m *guestproto.Start, account *user.ExecUser) (*command, error) {
	c := &command{handle: m.Handle, started: time.Now()}
	var err error
	c.cgroup, err = a.cgroups.get()
	if err != nil {
		return nil, fmt.Errorf("make a cgroup: %w", err)
	}
	c.earlierOOMKills = c.cgroup.oomKills()
	c.stdio, err = openStdio(a.link, m, account)
	if err != nil {
		a.cgroups.put(c.cgroup)
		return nil, fmt.Errorf("open standard streams: %w", err)
	}
	return c, nil
}

// reportCannotRun ends a command whose program did not start, with the message and the exit code
// that a shell would give.
func (a *agent) reportCannotRun(c *command, program string, cause error) {
	message := fmt.Appendf(nil, "%.4096s: %v\n", program, cause)
	if c.log != nil {
		appendToServiceLog(message)
	} else {
		a.link.Send(&guestproto.Output{Handle: c.handle, Stderr: c.terminal == nil, Data: message})
	}
	// A wait status has the exit code in its second byte.
	go a.finish(c, syscall.WaitStatus(exitCodeOfFailedStart(cause)<<8))
}

func exitCodeOfFailedStart(cause error) int {
	if errors.Is(cause, fs.ErrNotExist) {
		return exitNotFound
	}
	return exitCannotRun
}

// exitedWith returns an Exited that has only a process's code or signal.
func exitedWith(status syscall.WaitStatus) *guestproto.Exited {
	if status.Signaled() {
		return &guestproto.Exited{Signal: int64(status.Signal())}
	}
	return &guestproto.Exited{Code: int64(status.ExitStatus())}
}

// spawn starts the command's process in a new session, inside the command's cgroup.
func (c *command) spawn(program string, argv, env []string, account *user.ExecUser, traced bool) (pid int, err error) {
	path, err := lookPath(program, env)
	if err != nil {
		return 0, err
	}
	return syscall.ForkExec(path, argv, &syscall.ProcAttr{
		Env:   env,
		Files: []uintptr{uintptr(c.childEnds[0]), uintptr(c.childEnds[1]), uintptr(c.childEnds[2])},
		Sys: &syscall.SysProcAttr{
			Setsid:      true,
			Setctty:     c.terminal != nil,
			Credential:  credential(account),
			UseCgroupFD: true,
			CgroupFD:    c.cgroup.fd,
			Ptrace:      traced,
		},
	})
}

// signal signals the command's process group. SIGKILL goes to the whole cgroup.
func (c *command) signal(sig syscall.Signal) {
	if sig == syscall.SIGKILL {
		c.cgroup.kill()
	}
	// This fails if the group has just ended.
	_ = syscall.Kill(-c.pid, sig)
}

// finish sends a command's Exited, after the last of the output that the command itself wrote.
func (a *agent) finish(c *command, status syscall.WaitStatus) {
	exited := exitedWith(status)
	exited.Handle = c.handle
	exited.Duration = time.Since(c.started)
	exited.OutOfMemory = status != 0 && c.cgroup.oomKills() > c.earlierOOMKills
	if c.cgroup.killed {
		c.cgroup.awaitEmpty()
		a.reap()
	}
	c.drain()
	if c.traceDone != nil {
		<-c.traceDone
	}
	exited.Used = fileBytes()

	a.mu.Lock()
	defer a.mu.Unlock()
	a.cgroups.put(c.cgroup)
	// Every orphan becomes a child of process 1, so only process 1 can tell that nothing else runs.
	exited.Alone = a.childless && isInit
	a.link.Send(exited)
}

// fileBytes returns the size of all files on the disk, in volumes and on tmpfs. From a drop in this
// number, the host notices that files were deleted.
func fileBytes() int64 {
	// If either call fails, its part counts as 0.
	var disk syscall.Statfs_t
	_ = syscall.Statfs("/", &disk)
	var memory syscall.Sysinfo_t
	_ = syscall.Sysinfo(&memory)
	return int64(disk.Blocks-disk.Bfree)*disk.Bsize + job.SlotBytes() + int64(memory.Sharedram)
}
