package runner

import (
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// savedWork says how much of what a branch's VM has done would outlive a crash. Only actions change
// it, and anyone may read it.
type savedWork struct {
	mu    sync.Mutex // No other lock is taken under it.
	marks savedMarks
}

// savedMarks is a savedWork at one moment.
type savedMarks struct {
	committed guestlink.Activity // The VM's activity as the head has it.
	latest    guestlink.Activity // The VM's activity as the head or the recovery point has it.
	latestAt  time.Time          // When the later of those two was taken.
	spilled   int64              // What the VM wrote to its disk between the head and the recovery point.
}

func (s *savedWork) now() savedMarks {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.marks
}

// markCommitted notes that the head has the VM as it was at a time.
func (s *savedWork) markCommitted(activity guestlink.Activity, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks = savedMarks{committed: activity, latest: activity, latestAt: at}
}

// markRecoveryPoint notes that the recovery point has the VM as it was at a time.
func (s *savedWork) markRecoveryPoint(activity guestlink.Activity, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks.latest = activity
	s.marks.latestAt = at
}

func (s *savedWork) addSpilled(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks.spilled += bytes
}
