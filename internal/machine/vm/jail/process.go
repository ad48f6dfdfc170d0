package jail

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// errGuestEnded is why a VMM ended that had no trouble of its own.
var errGuestEnded = errors.New("the guest was reset")

// halted is a kernel's last line. Not every VMM ends when its guest has.
var halted = regexp.MustCompile(`\] reboot: (Power down|Power off not available|System halted)`)

// Process is a running VMM, whose standard output is its guest's console.
type Process struct {
	Folder *Folder
	Card   *os.File // each read and write is a frame of its TAP; nil if it has none

	name            string
	cmd             *exec.Cmd
	console, stderr tail
	done            chan struct{}
	err             error // why it ended; set before done is closed

	cgroup, scratch string // removed by Kill, if not empty
	freeOnce        sync.Once
	waited          map[int]time.Duration // for a CPU, by thread, as of the last call of Starved
}

// Pid is the process that was started. Under Firecracker's jailer, the VMM is its child.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Console returns the last that the guest printed on its console.
func (p *Process) Console() string { return p.console.String() }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err says why the process ended, or is nil while it runs.
func (p *Process) Err() error {
	select {
	case <-p.done:
		return p.err
	default:
		return nil
	}
}

// Wait waits for a trial to end, and returns nil if that was without trouble.
func (p *Process) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, vm.Patience, fmt.Errorf("%s did not end in %v", p.name, vm.Patience))
	defer cancel()
	select {
	case <-p.done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if errors.Is(p.err, errGuestEnded) || errors.Is(p.err, vm.ErrPoweredOff) {
		return nil
	}
	return p.err
}

// Blame returns the best reason for err, which is not an answer from the VMM. A
// broken socket or a vanished page table usually means that it is ending.
func (p *Process) Blame(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(30 * time.Second):
		return err
	}
}

// Kill ends the process, waits for that, and frees its folder. It may be called
// more than once.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.done
	p.freeOnce.Do(p.free)
}

// free leaves what it cannot remove to a later sweep.
func (p *Process) free() {
	if p.Folder != nil {
		_ = p.Folder.dir.Close()
	}
	_ = p.Card.Close() // harmless for nil
	_ = os.Remove(p.cgroup)
	_ = os.RemoveAll(p.scratch)
}

var (
	oomKilled = regexp.MustCompile(`oom_kill [1-9]`)
	oops      = regexp.MustCompile(`(BUG|Oops|RIP): [^\r\n]*`)
)

func (p *Process) explain(exit error) error {
	console := p.Console()
	_, panicked, _ := strings.Cut(console, "Kernel panic - not syncing: ")
	_, agentFailed, _ := strings.Cut(console, "ramet-guest: ")
	firstLine := func(s string) string {
		line, _, _ := strings.Cut(s, "\n")
		return strings.TrimSpace(line)
	}
	var events []byte
	if p.cgroup != "" {
		events, _ = os.ReadFile(p.cgroup + "/memory.events") // only for a better message
	}
	switch stderr := strings.TrimSpace(p.stderr.String()); {
	case strings.Contains(console, "] sysrq: Power Off"): // which syncs nothing, so the disk is not to be kept
		return vm.CrashError("the guest was powered off without a shutdown")
	case halted.MatchString(console):
		return vm.ErrPoweredOff
	case oomKilled.Match(events):
		return fmt.Errorf("%s was killed for lack of memory on the host", p.name)
	case exit != nil && stderr != "":
		return fmt.Errorf("%s ended (%w): %s", p.name, exit, stderr)
	case exit != nil:
		return fmt.Errorf("%s ended (%w)", p.name, exit)
	case agentFailed != "":
		return vm.CrashError(fmt.Sprintf("the guest's agent failed: %q", firstLine(agentFailed)))
	case panicked != "":
		return vm.CrashError(fmt.Sprintf("the guest's kernel panicked: %q", strings.Join(append([]string{firstLine(panicked)}, oops.FindAllString(console, 3)...), "; ")))
	case strings.Contains(console, "] reboot: Restarting system"):
		return vm.ErrRebooted
	}
	return errGuestEnded
}

// tail keeps the end of what is written to it.
type tail struct {
	mu    sync.Mutex
	buf   []byte
	lines func(recent []byte) // if not nil, is called when a line has ended
}

func (t *tail) Write(p []byte) (int, error) {
	const keep, longLine = 8 << 10, 128
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buf = append(t.buf, p...); t.lines != nil && strings.ContainsRune(string(p), '\n') {
		t.lines(t.buf[max(0, len(t.buf)-len(p)-longLine):])
	}
	if len(t.buf) > 2*keep {
		t.buf = append(t.buf[:0], t.buf[len(t.buf)-keep:]...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.buf)
}
