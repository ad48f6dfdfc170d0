package image

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// passedFilePath is where a tool finds the file that it is passed.
const passedFilePath = "/proc/self/fd/4"

// tailLines is how much of a failed tool's output its error quotes.
const tailLines = 20

// mmdebstrap runs mmdebstrap, and calls onLine with each line that it prints. The tool finds file
// at passedFilePath. file and onLine may be nil.
//
// The tool forks, changes ids and ignores polite signals, so a parent-death signal would not stop
// it. It joins the process group of a guard instead, which kills the group on return, on
// cancellation, or when this process dies. The group includes the first process of the tool's PID
// namespace, which takes all the others with it. They inherit the cache's lock, so no other build
// starts before the last of them is gone.
func (b *build) mmdebstrap(ctx context.Context, args []string, file *os.File, onLine func(string)) error {
	group, killGroup, err := startGuard(ctx)
	if err != nil {
		return err
	}
	defer killGroup()

	cmd := exec.CommandContext(ctx, b.host.find("mmdebstrap"), args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	cmd.Dir = "/"
	cmd.Env = b.host.environ()
	cmd.ExtraFiles = []*os.File{b.lock, file}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	tail := readLines(output, onLine)
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("mmdebstrap: %w; its last lines:\n%s", err, strings.Join(tail, "\n"))
	}
	return nil
}

// startGuard starts a shell that leads a new process group, and that kills the whole group once its
// input ends. The input ends when killGroup is called, when ctx ends, or when this process dies.
func startGuard(ctx context.Context) (group int, killGroup func(), err error) {
	guard := exec.CommandContext(ctx, "/bin/sh", "-c", "read -r _; kill -s KILL 0")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := guard.StdinPipe()
	if err != nil {
		return 0, nil, err
	}
	guard.Cancel = input.Close
	if err := guard.Start(); err != nil {
		return 0, nil, err
	}
	return guard.Process.Pid, func() {
		_ = input.Close()
		// Wait always returns an error, because the guard dies of its own signal.
		_ = guard.Wait()
	}, nil
}

// readLines reads output to its end, and returns the last tailLines lines. It calls onLine, unless
// that is nil, with each line. Blank lines are skipped.
func readLines(output io.Reader, onLine func(string)) (tail []string) {
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		if line = strings.TrimSpace(line); line != "" {
			tail = append(tail[max(0, len(tail)+1-tailLines):], line)
			if onLine != nil {
				onLine(line)
			}
		}
		if err != nil {
			return tail
		}
	}
}
