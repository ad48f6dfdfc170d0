package guestlink

import (
	"context"
	"errors"
	"io"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// maxUnused bounds the runs that a guest can make the host keep.
const maxUnused = 1 << 20

// Files estimates how many bytes of a guest's commits are of files that it has deleted.
type Files struct {
	Used int64 `json:"used"` // by the guest's count, as its last command ended
	Held int64 `json:"held"` // the most that it has used or written since the last Unused
}

// Wrote counts bytes that went to the guest's disk.
func (s *Session) Wrote(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files.Held = max(s.files.Held+bytes, s.files.Used)
}

// Deleted returns the estimate, as it would be after Wrote. It is 0 for an agent that does not count.
func (s *Session) Deleted(wrote int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files.Used == 0 {
		return 0
	}
	return s.files.Held + wrote - s.files.Used
}

// Recount starts the estimate anew.
func (s *Session) Recount() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files.Held = s.files.Used
}

// Unused returns the guest's free pages, in runs that may lie anywhere.
func (s *Session) Unused(ctx context.Context) (runs []guestproto.Unused, err error) {
	err = s.Do(ctx, Job{Request: guestproto.Request{Op: guestproto.OpUnused}, Receive: func(j *guestproto.Job) error {
		for len(runs) < maxUnused {
			run, err := guestproto.Next[*guestproto.Unused](j)
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			runs = append(runs, *run)
		}
		return nil
	}})
	return runs, err
}
