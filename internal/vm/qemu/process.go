package qemu

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// process is a QEMU that cannot outlive this program.
type process struct {
	cmd             *exec.Cmd
	console, stderr tail
	done            chan struct{}
	err             error // why it ended; set before done is closed
}

// launch starts cmd. If atExec is not nil, it is called with the process stopped
// before its first instruction, on the thread that traces it.
func launch(cmd *exec.Cmd, atExec func(pid int)) (*process, error) {
	p := &process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.console, &p.stderr
	// Its own group keeps a terminal's Ctrl-C from it, so that it can be committed first.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true, Ptrace: atExec != nil}
	started := make(chan error)
	go func() {
		// Tracing and Pdeathsig both belong to the thread that starts the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if err == nil && atExec != nil {
			if err = awaitTrap(cmd.Process.Pid); err == nil {
				atExec(cmd.Process.Pid)
				err = unix.PtraceDetach(cmd.Process.Pid)
			}
			if err != nil {
				err = errors.Join(err, cmd.Process.Kill(), cmd.Wait())
			}
		}
		if started <- err; err == nil {
			p.err = p.explain(cmd.Wait())
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start qemu: %w", err)
	}
	return p, nil
}

func (p *process) explain(exit error) error {
	console := p.console.String()
	_, panicked, _ := strings.Cut(console, "Kernel panic - not syncing: ")
	_, agentFailed, _ := strings.Cut(console, "ramet-guest: ")
	firstLine := func(s string) string {
		line, _, _ := strings.Cut(s, "\n")
		return strings.TrimSpace(line)
	}
	switch stderr := strings.TrimSpace(p.stderr.String()); {
	case exit != nil && stderr != "":
		return fmt.Errorf("QEMU ended (%w): %s", exit, stderr)
	case exit != nil:
		return fmt.Errorf("QEMU ended (%w)", exit)
	case agentFailed != "":
		return fmt.Errorf("the guest's agent failed: %q", firstLine(agentFailed))
	case panicked != "":
		return fmt.Errorf("the guest's kernel panicked: %q", firstLine(panicked))
	case strings.Contains(stderr, "terminating on signal"):
		return errors.New("QEMU was ended by a signal")
	}
	return errors.New("the guest powered off or rebooted")
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.done
}

// tail keeps the end of what is written to it.
type tail struct {
	mu  sync.Mutex
	buf []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keep = 8 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buf = append(t.buf, p...); len(t.buf) > 2*keep {
		t.buf = append(t.buf[:0], t.buf[len(t.buf)-keep:]...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.buf)
}

// socketPair returns two connected sockets, of which the first supports deadlines.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}
	return os.NewFile(uintptr(fds[0]), "qemu"), os.NewFile(uintptr(fds[1]), "qemu"), nil
}
