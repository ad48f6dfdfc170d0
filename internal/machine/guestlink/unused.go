package guestlink

import (
	"context"
	"errors"
	"io"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// maxUnusedRuns bounds the runs that a guest can make the host keep in memory.
const maxUnusedRuns = 1 << 20

// Files estimates how many bytes in a guest's commits belong to files that it has deleted. The
// estimate is Held minus Used. Its JSON is part of State.
type Files struct {
	// Used is the size of the guest's files when its last command ended, by the guest's own count.
	// It is 0 until a command has ended.
	Used int64 `json:"used"`
	// Held is the most that the guest has used or written since the last Recount.
	Held int64 `json:"held"`
}

// Wrote adds bytes that were written to the guest's disk to the estimate of Files.
func (s *Session) Wrote(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files.Held = max(s.files.Held+bytes, s.files.Used)
}

// Deleted estimates the bytes of deleted files, as if Wrote had just been called with wrote. It
// returns 0 until the guest has reported the size of its files.
func (s *Session) Deleted(wrote int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files.Used == 0 {
		return 0
	}
	return s.files.Held + wrote - s.files.Used
}

// Recount resets the estimate of deleted bytes to 0.
func (s *Session) Recount() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files.Held = s.files.Used
}

// Unused returns the runs of free pages in the guest's memory and on its disk. They come from the
// guest, so the caller must check their bounds.
func (s *Session) Unused(ctx context.Context) (runs []guestproto.Unused, err error) {
	receive := func(j *guestproto.Job) error {
		for len(runs) < maxUnusedRuns {
			run, err := guestproto.Next[*guestproto.Unused](j)
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			runs = append(runs, *run)
		}
		return nil
	}
	err = s.Do(ctx, Job{Request: guestproto.Request{Op: guestproto.OpUnused}, Receive: receive})
	return runs, err
}
