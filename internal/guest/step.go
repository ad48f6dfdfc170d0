package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/guest/truststore"
)

// This file runs a step of a build. It is process 1 of namespaces of its own, so that nothing which the
// step starts or mounts outlives it.

// stepNamespaces are those that the agent starts a step's process in.
const stepNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// serveStep carries out the guestproto.Step on a stream, and answers it.
func serveStep(stream io.ReadWriter) error {
	dropSignals()
	job := guestproto.NewJob(stream)
	end := &guestproto.End{}
	if err := runStep(job); err != nil {
		end.Failure = err.Error()
	}
	return job.Send(end)
}

// dropSignals keeps a signal that a user aims at process 1 from ending it. The signals are caught and
// dropped, because commands would inherit signals that are ignored.
func dropSignals() {
	signal.Notify(make(chan os.Signal, 1),
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT, syscall.SIGPIPE)
}

func runStep(job *guestproto.Job) error {
	step, err := guestproto.Next[*guestproto.Step](job)
	if err != nil {
		return err
	}
	trusted, err := guestproto.Next[*guestproto.Trust](job)
	if err != nil {
		return err
	}
	mounts, err := receiveMounts(job)
	if err != nil {
		return err
	}
	var box container
	defer box.removeMountPoints()
	if err := box.enter(step, mounts); err != nil {
		return err
	}
	certificates := truststore.New("/", trusted)
	// An image may have no place for certificates, and its step may need none.
	_ = certificates.Install()
	// They are this host's, so they are no part of the image, nor of what another stage copies from it.
	defer func() { _ = certificates.Uninstall() }()
	exited, err := runProgram(job, step, certificates.Bundle())
	if err != nil {
		return err
	}
	return job.Send(exited)
}

func receiveMounts(job *guestproto.Job) (mounts []*guestproto.StepMount, err error) {
	for {
		m, err := guestproto.Next[*guestproto.StepMount](job)
		if errors.Is(err, io.EOF) {
			return mounts, nil
		}
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, m)
	}
}

// runProgram runs the step's program and sends its output. It returns once every other process is gone.
func runProgram(job *guestproto.Job, step *guestproto.Step, bundle string) (*guestproto.Exited, error) {
	account, err := lookupUser(step.User)
	if err != nil {
		return nil, fmt.Errorf("the image has no user %q: %w", step.User, err)
	}
	if err := os.MkdirAll(step.Cwd, 0o755); err != nil {
		return nil, err
	}
	env := withBundleVariables(environment(&guestproto.Start{Env: step.Env}, account.Home), bundle, step.PrivateCA)
	output := stepOutput{job: job}
	defer output.close()
	files, err := output.open(account.Uid)
	if err != nil {
		return nil, err
	}

	began, earlierKills := time.Now(), oomKills()
	pid := 0
	path, err := lookPath(step.Argv[0], env)
	if err == nil {
		attributes := &syscall.SysProcAttr{Setsid: true, Credential: credential(account)}
		pid, err = syscall.ForkExec(path, step.Argv, &syscall.ProcAttr{Dir: step.Cwd, Env: env, Files: files, Sys: attributes})
	}
	if err != nil {
		output.send(true, fmt.Appendf(nil, "%.4096s: %v\n", step.Argv[0], err))
		return &guestproto.Exited{Code: int64(exitCodeOfFailedStart(err))}, nil
	}
	status := awaitAndKillRest(pid)
	exited := exitedWith(status)
	exited.Duration = time.Since(began)
	exited.OutOfMemory = status != 0 && oomKills() > earlierKills
	return exited, nil
}

// awaitAndKillRest waits for a child, and then ends every other process of the namespace.
func awaitAndKillRest(pid int) (result syscall.WaitStatus) {
	for {
		var status syscall.WaitStatus
		ended, err := syscall.Wait4(-1, &status, 0, nil)
		if errors.Is(err, syscall.ECHILD) {
			return result
		}
		if ended == pid {
			result = status
			// This fails if no other process is left.
			_ = syscall.Kill(-1, syscall.SIGKILL)
		}
	}
}

// oomKills returns how many processes the kernel has killed for lack of memory, or 0 if it cannot tell.
func oomKills() int {
	text, _ := os.ReadFile("/proc/vmstat")
	_, rest, _ := strings.Cut(string(text), "\noom_kill ")
	line, _, _ := strings.Cut(rest, "\n")
	count, _ := strconv.Atoi(line)
	return count
}

// stepOutput sends what a step's processes print. It must be closed.
type stepOutput struct {
	// mu is held while job is sent to.
	mu  sync.Mutex
	job *guestproto.Job
	// childEnds are the files that the program gets.
	childEnds []*os.File
	pumps     sync.WaitGroup
}

// open returns the program's three standard streams. Its user owns them, and so can open /dev/stdout.
func (o *stepOutput) open(uid int) (files []uintptr, err error) {
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	o.childEnds = append(o.childEnds, nothing)
	for _, isStderr := range []bool{false, true} {
		from, to, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		o.childEnds = append(o.childEnds, to)
		o.pumps.Go(func() { o.pump(from, isStderr) })
		if err := to.Chown(uid, -1); err != nil {
			return nil, err
		}
	}
	for _, file := range o.childEnds {
		files = append(files, file.Fd())
	}
	return files, nil
}

func (o *stepOutput) pump(from *os.File, isStderr bool) {
	defer from.Close()
	buf := make([]byte, guestproto.MaxData)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		o.send(isStderr, buf[:n])
	}
}

// send drops the output if the host has left, since the host then ends the machine.
func (o *stepOutput) send(isStderr bool, data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.job.Send(&guestproto.Output{Stderr: isStderr, Data: data}); err == nil {
		_ = o.job.Flush()
	}
}

// close waits for the last of the output. The processes must have ended.
func (o *stepOutput) close() {
	for _, file := range o.childEnds {
		_ = file.Close()
	}
	o.pumps.Wait()
}
