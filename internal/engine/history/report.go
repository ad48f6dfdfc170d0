package history

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// docs/limits.md states the first two.
const (
	maxMemoryFiles = 100_000
	maxProcesses   = 32_768
	maxMounts      = 100_000 // as many as Linux allows
)

// report is what a survey says of a commit beside its disk.
type report struct {
	guestproto.Surveyed
	mounts    map[string]guestproto.Mount // by path
	memory    map[string]*file            // what is on tmpfs, by path
	processes map[guestproto.Process]bool
	mapped    []uint32
	// gap says why some names are missing from memory, if they are.
	gap              error
	tooManyProcesses bool
}

func readReport(s *engine.Survey) (report, error) {
	data, err := s.Store.ReadAll(s.Report)
	if err != nil {
		return report{}, err
	}
	return parseReport(data), nil
}

// parseReport keeps what comes before a fault, which it records as the gap.
func parseReport(data []byte) report {
	r := report{mounts: map[string]guestproto.Mount{}, memory: map[string]*file{}, processes: map[guestproto.Process]bool{}}
	j := guestproto.NewJob(bytes.NewBuffer(data))
	for r.gap == nil {
		r.gap = r.addNext(j)
	}
	if errors.Is(r.gap, io.EOF) {
		r.gap = nil
	}
	return r
}

func (r *report) addNext(j *guestproto.Job) error {
	if len(r.memory) > maxMemoryFiles || len(r.mounts) > maxMounts {
		return fmt.Errorf("there are more than %d names on tmpfs", maxMemoryFiles)
	}
	m, err := guestproto.Next[guestproto.Message](j)
	switch m := m.(type) {
	case *guestproto.Surveyed:
		r.Surveyed = *m
	case *guestproto.Mount:
		r.mounts[m.Path] = *m
	case *guestproto.Process:
		if len(r.processes) < maxProcesses {
			r.processes[*m] = true
		} else {
			r.tooManyProcesses = true
		}
	case *guestproto.Mapped:
		r.mapped = append(r.mapped, m.Inode)
	case *guestproto.MemoryFile:
		return r.addMemoryFile(j, m)
	}
	return err
}

func (r *report) addMemoryFile(j *guestproto.Job, m *guestproto.MemoryFile) error {
	e, err := guestproto.Next[*guestproto.Entry](j)
	var content bytes.Buffer
	if err == nil && m.Content {
		err = j.ReceiveContent(&content)
	}
	if err != nil {
		return err
	}
	r.memory[e.Path] = &file{Entry: *e, content: content.Bytes(), hasContent: m.Content, digest: m.Digest, stamp: ext4.Stamp{
		Number: uint32(m.Inode), Mode: e.Mode, UID: e.UID, GID: e.GID, Size: e.Size, Modified: e.Modified, Changed: m.Changed,
	}}
	return nil
}
