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

// errGuestEnded is the error of a VMM that exited with 0, and whose console does not say why.
var errGuestEnded = errors.New("the guest was reset")

// halted matches the last line of a kernel that has shut down. Not every VMM exits then, so the
// jail watches for this line and kills the VMM.
var halted = regexp.MustCompile(`\] reboot: (Power down|Power off not available|System halted)`)

// Process is a running VMM, whose standard output is its guest's console.
type Process struct {
	Folder *Folder
	// Card is the host's end of the VMM's TAP, or nil if there is no TAP. Each read and write is
	// one Ethernet frame.
	Card *os.File

	name    string
	cmd     *exec.Cmd
	console tail
	stderr  tail
	done    chan struct{}
	// err says why the process ended. It is set before done is closed.
	err error

	// cgroup and scratch are folders on the host that Kill removes. Either may be empty. scratch is
	// the working folder of a VMM without namespaces.
	cgroup   string
	scratch  string
	freeOnce sync.Once

	// waited holds how long each thread had waited for a CPU at the last call of Starved.
	waited map[int]time.Duration
}

// Pid returns the id of the process that was started. Under Firecracker's jailer, the VMM is that
// process's child.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Console returns the end of what the guest has printed on its console.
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

// Wait waits for a program that ends by itself, such as a test guest. It returns nil if the program
// exited with 0 or its guest powered off.
func (p *Process) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, vm.Timeout, fmt.Errorf("%s did not end in %v", p.name, vm.Timeout))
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

// exitGrace is how long Blame waits for the process to end.
const exitGrace = 30 * time.Second

// Blame returns the most useful reason for err, which must not be a vm.RefusedError. A broken
// socket or a vanished page table usually means that the VMM is ending, so Blame waits for the end
// and returns its cause. If the VMM lives on, or err is nil, Blame returns err.
func (p *Process) Blame(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(exitGrace):
		return err
	}
}

// Kill ends the process, waits for that, and frees its folder. It may be called
// more than once.
func (p *Process) Kill() {
	// Kill fails only if the process has already ended.
	_ = p.cmd.Process.Kill()
	<-p.done
	p.freeOnce.Do(p.free)
}

// free releases what the process had on the host. What it cannot remove is left to a later sweep.
func (p *Process) free() {
	if p.Folder != nil {
		_ = p.Folder.dir.Close()
	}
	// Closing a nil file is harmless.
	_ = p.Card.Close()
	_ = os.Remove(p.cgroup)
	_ = os.RemoveAll(p.scratch)
}

var (
	// oomKilled matches the memory.events of a cgroup in which the kernel has killed a process.
	oomKilled = regexp.MustCompile(`oom_kill [1-9]`)
	// oops matches the lines of a kernel's panic that say what went wrong and where.
	oops = regexp.MustCompile(`(BUG|Oops|RIP): [^\r\n]*`)
)

// explain returns why the process ended, given the result of waiting for it. It never returns nil.
func (p *Process) explain(exit error) error {
	console := p.Console()
	stderr := strings.TrimSpace(p.stderr.String())
	_, panicked, _ := strings.Cut(console, "Kernel panic - not syncing: ")
	_, agentFailed, _ := strings.Cut(console, "ramet-guest: ")
	switch {
	case strings.Contains(console, "] sysrq: Power Off"):
		// This way of powering off syncs nothing. It counts as a crash, so that the disk is not kept.
		return vm.CrashError("the guest was powered off without a shutdown")
	case halted.MatchString(console):
		return vm.ErrPoweredOff
	case p.wasOOMKilled():
		return fmt.Errorf("%s was killed for lack of memory on the host", p.name)
	case exit != nil && stderr != "":
		return fmt.Errorf("%s ended (%w): %s", p.name, exit, stderr)
	case exit != nil:
		return fmt.Errorf("%s ended (%w)", p.name, exit)
	case agentFailed != "":
		return vm.CrashError(fmt.Sprintf("the guest's agent failed: %q", firstLine(agentFailed)))
	case panicked != "":
		lines := append([]string{firstLine(panicked)}, oops.FindAllString(console, 3)...)
		return vm.CrashError(fmt.Sprintf("the guest's kernel panicked: %q", strings.Join(lines, "; ")))
	case strings.Contains(console, "] reboot: Restarting system"):
		return vm.ErrRebooted
	}
	return errGuestEnded
}

// wasOOMKilled reports false if it cannot tell, which only costs a better error message.
func (p *Process) wasOOMKilled() bool {
	if p.cgroup == "" {
		return false
	}
	events, _ := os.ReadFile(p.cgroup + "/memory.events")
	return oomKilled.Match(events)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(line)
}
