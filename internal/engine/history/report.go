package history

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// A report comes from a guest, so these limits bound what it can make the host hold.
const (
	maxMemoryFiles = 100_000
	maxProcesses   = 32_768
	// maxMounts is as many as Linux allows by default.
	maxMounts = 100_000
)

// report is what a survey says about a commit, apart from its disk.
type report struct {
	guestproto.Surveyed
	// mounts and tmpfs are indexed by absolute path.
	mounts    map[string]guestproto.Mount
	tmpfs     map[string]*file
	processes map[guestproto.Process]bool
	// mappedInodes lists the disk's files that processes have mapped.
	mappedInodes []uint32
	// gap says why the report ends early, so that files may be missing from tmpfs.
	// It is nil if the report is complete.
	gap error
	// tooManyProcesses says that the processes past maxProcesses were dropped.
	tooManyProcesses bool
}

func readReport(survey *survey) (report, error) {
	data, err := survey.store.ReadAll(survey.report)
	if err != nil {
		return report{}, err
	}
	return parseReport(data), nil
}

// parseReport never fails. It keeps everything before a fault, and records the fault as the gap.
func parseReport(data []byte) report {
	r := report{
		mounts:    map[string]guestproto.Mount{},
		tmpfs:     map[string]*file{},
		processes: map[guestproto.Process]bool{},
	}
	messages := guestproto.NewJob(bytes.NewBuffer(data))
	for {
		err := r.addNext(messages)
		if errors.Is(err, io.EOF) {
			return r
		}
		if err != nil {
			r.gap = err
			return r
		}
	}
}

// addNext adds the next message to the report. It returns io.EOF at the report's proper end.
func (r *report) addNext(messages *guestproto.Job) error {
	if len(r.tmpfs) > maxMemoryFiles || len(r.mounts) > maxMounts {
		return fmt.Errorf("there are more than %d names on tmpfs", maxMemoryFiles)
	}
	message, err := guestproto.Next[guestproto.Message](messages)
	if err != nil {
		return err
	}
	switch m := message.(type) {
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
		r.mappedInodes = append(r.mappedInodes, m.Inode)
	case *guestproto.MemoryFile:
		return r.addTmpfsFile(messages, m)
	}
	return nil
}

// addTmpfsFile reads the entry, and any content, that follow a MemoryFile message.
func (r *report) addTmpfsFile(messages *guestproto.Job, header *guestproto.MemoryFile) error {
	entry, err := guestproto.Next[*guestproto.Entry](messages)
	if err != nil {
		return err
	}
	var content bytes.Buffer
	if header.Content {
		if err := messages.ReceiveContent(&content); err != nil {
			return err
		}
	}
	r.tmpfs[entry.Path] = &file{
		Entry: *entry,
		stamp: ext4.Stamp{
			Number:   uint32(header.Inode),
			Mode:     entry.Mode,
			UID:      entry.UID,
			GID:      entry.GID,
			Size:     entry.Size,
			Modified: entry.Modified,
			Changed:  header.Changed,
		},
		contentKnown: header.Content,
		content:      content.Bytes(),
		digest:       header.Digest,
	}
	return nil
}
