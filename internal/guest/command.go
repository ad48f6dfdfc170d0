package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// What a shell exits with when it cannot run a program.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// command is one process that the host started. Its methods are called under
// the agent's lock.
type command struct {
	*streams
	handle   uint64
	pid      int
	cgroup   *cgroup
	oomKills int // the group's count before the command
	started  time.Time
	traced   chan struct{} // closed once its trace is whole; nil without one
}

type refusal struct {
	why guestproto.Refusal
	error
}

// start answers m with Started or Refused.
func (a *agent) start(m *guestproto.Start) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.launch(m); err != nil {
		r, _ := errors.AsType[refusal](err)
		a.link.Send(&guestproto.Refused{Handle: m.Handle, Why: r.why, Detail: err.Error()})
	}
}

func lookupUser(name string) (*user.ExecUser, error) {
	return user.GetExecUserPath(name, &user.ExecUser{Home: "/"}, "/etc/passwd", "/etc/group")
}

func credential(who *user.ExecUser) *syscall.Credential {
	c := &syscall.Credential{Uid: uint32(who.Uid), Gid: uint32(who.Gid)}
	for _, g := range who.Sgids {
		c.Groups = append(c.Groups, uint32(g))
	}
	return c
}

func (a *agent) launch(m *guestproto.Start) error {
	who, err := lookupUser(m.User)
	if err != nil {
		return refusal{guestproto.RefusedUser, err}
	}
	if m.Trust != "" && a.trust.update(m.Trust) != nil {
		m.Trust = "" // a full or read-only /dev is no reason to refuse a command
	}
	// The agent enters the folder itself, as root, and the child inherits it.
	cwd := workingFolder(m, who.Home)
	if err := unix.Chdir(cwd); err != nil {
		return refusal{guestproto.RefusedCwd, fmt.Errorf("%s: %w", cwd, err)}
	}
	defer func() { _ = unix.Chdir("/") }()

	c := &command{handle: m.Handle, started: time.Now()}
	if c.cgroup, err = a.cgroups.take(); err != nil {
		return fmt.Errorf("make a cgroup: %w", err)
	}
	c.oomKills = c.cgroup.oomKills()
	if c.streams, err = openStreams(a.link, m, who); err != nil {
		a.cgroups.give(c.cgroup)
		return fmt.Errorf("open standard streams: %w", err)
	}
	defer c.closeChildEnds()

	argv := m.Argv
	if len(argv) == 0 && m.Line == "" {
		argv = []string{shell()}
	} else if len(argv) == 0 {
		argv = []string{shell(), "-c", "--", m.Line}
	}
	if a.dropTraces(m.Recorded); m.Trace {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	c.pid, err = c.spawn(argv, environment(m, who.Home), who, m.Trace)
	a.link.Send(&guestproto.Started{Handle: m.Handle, Cwd: cwd, PID: int64(c.pid)})
	if c.pump(); err != nil {
		code := exitCannotRun
		if errors.Is(err, fs.ErrNotExist) {
			code = exitNotFound
		}
		a.link.Send(&guestproto.Output{Handle: m.Handle, Stderr: c.terminal == nil, Data: fmt.Appendf(nil, "%.4096s: %v\n", argv[0], err)})
		go a.finish(c, syscall.WaitStatus(code<<8))
		return nil
	}
	a.commands[c.handle], a.children[c.pid], a.childless = c, c, false
	if m.Trace {
		a.trace(c)
	}
	return nil
}

func workingFolder(m *guestproto.Start, home string) string {
	if filepath.IsAbs(m.Cwd) {
		return m.Cwd
	}
	if m.WorkDir == "" && unix.Access(home, unix.F_OK) != nil {
		home = "/"
	}
	return filepath.Join(cmp.Or(m.WorkDir, home), m.Cwd)
}

func shell() string {
	if unix.Access("/bin/bash", unix.X_OK) == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

func getenv(env []string, name string) (string, bool) {
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// environment adds what Docker does to the host's variables.
func environment(m *guestproto.Start, home string) []string {
	env := slices.Clone(m.Env)
	setDefault := func(name, value string) {
		if _, ok := getenv(env, name); !ok {
			env = append(env, name+"="+value)
		}
	}
	var uts unix.Utsname
	_ = unix.Uname(&uts) // fails only for a bad pointer
	setDefault("HOME", home)
	setDefault("HOSTNAME", unix.ByteSliceToString(uts.Nodename[:]))
	if m.Rows > 0 {
		setDefault("TERM", "xterm")
	}
	for i := 0; i < len(bundleVariables) && m.Trust != ""; i++ {
		setDefault(bundleVariables[i], bundle)
	}
	return env
}

// lookPath searches the command's own PATH, which exec.LookPath cannot.
func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	failure := error(unix.ENOENT)
	path, _ := getenv(env, "PATH")
	for _, dir := range filepath.SplitList(path) {
		candidate := filepath.Join(dir, name)
		if info, err := os.Stat(candidate); err == nil && !info.IsDir() {
			if info.Mode()&0o111 != 0 {
				return candidate, nil
			}
			failure = unix.EACCES
		}
	}
	return "", failure
}

func (c *command) spawn(argv, env []string, who *user.ExecUser, traced bool) (pid int, err error) {
	path, err := lookPath(argv[0], env)
	if err != nil {
		return 0, err
	}
	return syscall.ForkExec(path, argv, &syscall.ProcAttr{
		Env:   env,
		Files: []uintptr{uintptr(c.child[0]), uintptr(c.child[1]), uintptr(c.child[2])},
		Sys: &syscall.SysProcAttr{
			Setsid: true, Setctty: c.terminal != nil, Credential: credential(who),
			UseCgroupFD: true, CgroupFD: c.cgroup.fd, Ptrace: traced,
		},
	})
}

func (c *command) signal(sig syscall.Signal) {
	if sig == syscall.SIGKILL {
		c.cgroup.kill()
	}
	_ = syscall.Kill(-c.pid, sig) // it may have just ended
}

// finish reports the end of a command, after the last of its own output.
func (a *agent) finish(c *command, status syscall.WaitStatus) {
	exited := &guestproto.Exited{Handle: c.handle, Duration: time.Since(c.started)}
	if status.Signaled() {
		exited.Signal = int64(status.Signal())
	} else {
		exited.Code = int64(status.ExitStatus())
	}
	exited.OutOfMemory = status != 0 && c.cgroup.oomKills() > c.oomKills
	if c.cgroup.killed {
		c.cgroup.awaitEmpty()
		a.reap()
	}
	if c.drain(); c.traced != nil {
		<-c.traced
	}
	exited.Used = fileBytes()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cgroups.give(c.cgroup)
	exited.Alone = a.childless && isInit // every orphan becomes init's child
	a.link.Send(exited)
}

// fileBytes lets the host notice that files were deleted.
func fileBytes() int64 {
	var disk syscall.Statfs_t
	var memory syscall.Sysinfo_t
	_, _ = syscall.Statfs("/", &disk), syscall.Sysinfo(&memory) // what fails counts as 0
	return int64(disk.Blocks-disk.Bfree)*disk.Bsize + int64(memory.Sharedram)
}
