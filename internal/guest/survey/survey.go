// Package survey describes what a guest has beside its disk: its processes, its mounts and its
// files in memory. It runs in a copy of a machine, which is thrown away afterwards.
//
// Start at Write. guestproto.SurveyArgument describes how the host asks for a survey, and what it
// gets.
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

// Hold stops every process but the caller and process 1. It lets the servers of FUSE file systems
// continue, since a read of their files would otherwise wait for ever.
func Hold() {
	// This fails if there is no other process.
	_ = syscall.Kill(-1, syscall.SIGSTOP)
	if mounts, _ := os.ReadFile("/proc/mounts"); !strings.Contains(string(mounts), " fuse") {
		return
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, path := range descriptors {
		if target, _ := os.Readlink(path); target == "/dev/fuse" {
			pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
			// The server may have ended meanwhile.
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
	}
}

// Write writes a survey of the whole guest, whose programs Hold must have stopped. The survey
// starts with header, in which Write fills in Mounts. If the survey is incomplete its End says why,
// and Write still succeeds.
func Write(out io.ReadWriter, header guestproto.Surveyed) error {
	j := guestproto.NewJob(out)
	header.Mounts = mountsVersion()
	if err := j.Send(&header); err != nil {
		return err
	}
	return sendEnd(j, sendEverything(j))
}

func sendEverything(j *guestproto.Job) error {
	table, err := readMounts()
	if err != nil {
		return err
	}
	if err := table.send(j); err != nil {
		return err
	}
	if err := sendProcesses(j); err != nil {
		return err
	}
	return sendMemoryFiles(j, table, "/", maxDigestBytes)
}

// WriteWithin writes a survey of only the names on tmpfs that lead to path or are under it. Every
// file in it has a digest.
func WriteWithin(to io.ReadWriter, path string) error {
	j := guestproto.NewJob(to)
	table, err := readMounts()
	if err == nil {
		err = sendMemoryFiles(j, table, path, math.MaxInt64)
	}
	return sendEnd(j, err)
}

// sendEnd closes a survey. failure is nil if the survey is complete.
func sendEnd(j *guestproto.Job, failure error) error {
	end := &guestproto.End{}
	if failure != nil {
		end.Failure = failure.Error()
	}
	return j.Send(end)
}
