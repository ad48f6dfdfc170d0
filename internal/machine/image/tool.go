package image

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// passedFilePath is where a tool finds the file that it is passed.
const passedFilePath = "/proc/self/fd/4"

// tailLines is how much of a failed tool's output its error quotes.
const tailLines = 20

// mmdebstrap runs that tool and calls onLine with each line that it prints.
// file and onLine may be nil.
//
// The tool forks, changes ids and ignores polite signals, so a parent-death
// signal would not stop it. It joins the process group of a guard instead,
// which kills the group when its input ends: on return, on cancellation, or
// when this process dies. The group includes the first process of the tool's
// PID namespace, which takes all the others with it. They inherit the cache's
// lock, so no other build starts before the last of them is gone.
func (b *build) mmdebstrap(ctx context.Context, args []string, file *os.File, onLine func(string)) error {
	guard := exec.CommandContext(ctx, "/bin/sh", "-c", "read -r _; kill -s KILL 0")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return err
	}
	guard.Cancel = lifeline.Close
	if err := guard.Start(); err != nil {
		return err
	}
	defer func() {
		_ = lifeline.Close()
		_ = guard.Wait() // It ends by its own signal.
	}()

	cmd := exec.CommandContext(ctx, b.host.find("mmdebstrap"), args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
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
	var tail []string
	for r := bufio.NewReader(output); ; {
		line, err := r.ReadString('\n')
		if line = strings.TrimSpace(line); line != "" {
			tail = append(tail[max(0, len(tail)+1-tailLines):], line)
			if onLine != nil {
				onLine(line)
			}
		}
		if err != nil {
			break
		}
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("mmdebstrap: %w; its last lines:\n%s", err, strings.Join(tail, "\n"))
	}
	return nil
}
