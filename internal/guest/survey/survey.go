// Package survey describes what a guest has beside its disk: its processes, and
// its files in memory. It runs in a copy of a machine, which is then thrown away.
package survey

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Hold stops every process but the caller and process 1. Those that serve a file
// system go on, or a read of that would wait for ever.
func Hold() {
	_ = syscall.Kill(-1, syscall.SIGSTOP) // there may be none
	if mounts, _ := os.ReadFile("/proc/mounts"); !strings.Contains(string(mounts), " fuse") {
		return
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // fails only for a bad pattern
	for _, path := range descriptors {
		if target, _ := os.Readlink(path); target == "/dev/fuse" {
			pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
			_ = syscall.Kill(pid, syscall.SIGCONT) // it may have ended
		}
	}
}

// Write writes a survey of a guest that is held.
func Write(to io.ReadWriter, start guestproto.Surveyed) error {
	j := guestproto.NewJob(to)
	start.Mounts = countMounts()
	if err := j.Send(&start); err != nil {
		return err
	}
	table, err := readMounts()
	if err == nil {
		err = table.send(j)
	}
	if err == nil {
		err = sendProcesses(j)
	}
	if err == nil {
		err = sendMemoryFiles(j, table, "/", maxDigestBytes)
	}
	return finish(j, err)
}

// WriteWithin writes a survey of what is on tmpfs at one path.
func WriteWithin(to io.ReadWriter, path string) error {
	j := guestproto.NewJob(to)
	table, err := readMounts()
	if err == nil {
		err = sendMemoryFiles(j, table, path, math.MaxInt64)
	}
	return finish(j, err)
}

func finish(j *guestproto.Job, failure error) error {
	end := &guestproto.End{}
	if failure != nil {
		end.Failure = failure.Error()
	}
	return j.Send(end)
}
