package guestlink

import (
	"context"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// These limits count only the time in which the vCPUs run. docs/reference/machines.md states them.
const (
	// pingAfter is how long a guest may be quiet, while a caller waits for it, before it is pinged.
	pingAfter = 5 * time.Second
	// DefaultHangLimit is how long a guest has to answer a ping, unless Session.HangLimit is
	// changed.
	DefaultHangLimit = time.Minute
	// bootFactor multiplies the hang limit until the agent of a booting guest is ready.
	bootFactor = 5
	// KillLimit is how long a guest has to end a command that has timed out.
	KillLimit = 25 * time.Second

	// watchPeriod is the longest time between checks, while a caller waits for the guest.
	watchPeriod = time.Second
)

// ErrHung is the error of Watch for a guest that has stopped answering.
var ErrHung = api.Errorf(api.CodeVMFailed, "the guest has stopped answering").
	WithHint("The branch is back where it was last saved. If it hangs there too, restore an earlier commit.")

// errNotEnded is the Refusal of a command that timed out in a guest which may be hung.
var errNotEnded = api.Errorf(api.CodeVMFailed,
	"the command timed out, and its guest does not answer, so nothing was committed").
	WithHint("If the guest stays silent, the branch goes back to where it was last saved.")

// runClock measures how long a machine's vCPUs have run, including in the VMs that it descends
// from.
type runClock struct {
	// before is the total up to the last pause or resume.
	before time.Duration
	// since is when the vCPUs last resumed, or zero while they are paused.
	since time.Time
}

func (c runClock) now() time.Duration {
	if c.paused() {
		return c.before
	}
	return c.before + time.Since(c.since)
}

func (c runClock) paused() bool { return c.since.IsZero() }

// SetPaused tells the session whether the vCPUs are paused, which stops or starts its clock. A new
// session counts as paused.
func (s *Session) SetPaused(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock = runClock{before: s.clock.now()}
	if !paused {
		s.clock.since = time.Now()
		s.alertWatch()
	}
}

// Paused reports whether the vCPUs are paused.
func (s *Session) Paused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clock.paused()
}

// expectAnswer tells Watch that a caller is waiting for the guest, until answered is called.
func (s *Session) expectAnswer() (answered func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters++
	s.alertWatch()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waiters--
	}
}

// alertWatch makes Watch check the session soon. It never blocks.
func (s *Session) alertWatch() {
	select {
	case s.wakeWatch <- struct{}{}:
	default:
	}
}

// Watch enforces the commands' timeouts, and returns ErrHung once the guest has stopped
// answering. Otherwise it returns when ctx ends. It sends nothing to a guest that nobody waits for.
//
// A slow host must not pass for a hung guest. withheld returns how much longer the host has kept
// the guest from running since it was last called, and that time is not held against the guest.
func (s *Session) Watch(ctx context.Context, withheld func() time.Duration) error {
	w := watchdog{session: s, withheld: withheld}
	timer := time.NewTimer(watchPeriod)
	defer timer.Stop()
	for {
		wait, err := w.check()
		if err != nil {
			return err
		}
		timer.Stop()
		if wait > 0 {
			timer.Reset(wait)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.wakeWatch:
		case <-timer.C:
		}
	}
}

// watchdog is the state of one call of Watch.
type watchdog struct {
	session  *Session
	withheld func() time.Duration

	// checkedAt is the time of the last check, on the session's clock.
	checkedAt time.Duration
	// quiet is how long the guest has said nothing while a caller waited. It stops growing at the
	// ping.
	quiet time.Duration
	// pinged says that a ping is unanswered.
	pinged bool
	// silent is how long the ping has been unanswered, less the time that was the host's fault.
	silent time.Duration
}

// check pings the guest and enforces timeouts as needed. It returns how long to wait before the
// next check, or 0 to wait for an alert.
func (w *watchdog) check() (wait time.Duration, err error) {
	s := w.session
	wasPinged := w.pinged
	var excused time.Duration
	if wasPinged {
		excused = w.withheld()
	}

	s.mu.Lock()
	elapsed := s.clock.now() - w.checkedAt
	w.checkedAt += elapsed
	// A longer gap means that no caller was waiting, or that the daemon itself stood still.
	elapsed = min(elapsed, 2*watchPeriod)
	if s.frozen || s.logFull {
		// The host is not listening, so it would not hear an answer.
		excused = elapsed
	}
	awaited := w.checkSilence(elapsed, excused)
	wait, endedCommands := w.enforceTimeouts()
	limit := s.HangLimit
	if s.booting {
		limit *= bootFactor
	}
	if !awaited || s.clock.paused() {
		wait = 0
	}
	s.mu.Unlock()

	if w.pinged && !wasPinged {
		// Discard the time that was withheld before the ping, since it excuses nothing.
		w.withheld()
	}
	for range endedCommands {
		s.ended()
	}
	if w.silent >= limit {
		return 0, ErrHung
	}
	return wait, nil
}

// checkSilence pings a quiet guest, and counts how long a ping stays unanswered. It reports whether
// a caller or a ping is waiting for the guest. The caller holds the session's mu.
func (w *watchdog) checkSilence(elapsed, excused time.Duration) (awaited bool) {
	s := w.session
	awaited = s.waiters > 0 || len(s.running()) > 0
	switch {
	case s.heard.Swap(false):
		w.quiet = 0
		w.pinged = false
		w.silent = 0
	case w.pinged:
		w.silent += max(elapsed-excused, 0)
	case awaited:
		w.quiet += elapsed
		if w.quiet >= pingAfter {
			w.ping()
		}
	}
	return awaited || w.pinged
}

func (w *watchdog) ping() {
	if !w.pinged {
		w.pinged = true
		w.session.ping()
	}
}

// enforceTimeouts kills each command whose time is up. If the guest has not ended the command after
// KillLimit, the host declares it ended, and the detection of a hang goes on. It returns the time
// until the next check is due, and how many commands it declared ended. The caller holds the
// session's mu.
func (w *watchdog) enforceTimeouts() (wait time.Duration, ended int) {
	s := w.session
	wait = watchPeriod
	for _, c := range s.running() {
		overdue := w.checkedAt - c.Deadline
		switch {
		case c.Timeout == 0 || s.frozen:
		case overdue < 0:
			wait = min(wait, -overdue)
		case !c.TimedOut:
			c.TimedOut = true
			s.link.Send(&guestproto.Signal{Handle: c.Handle, Number: int64(syscall.SIGKILL)})
			w.ping()
		case overdue >= KillLimit && !w.pinged, overdue >= KillLimit+2*watchPeriod:
			// If a ping is unanswered, the guest has had two more periods to answer it.
			s.end(c, &guestproto.Exited{TimedOut: true, Duration: c.Timeout + overdue})
			if w.pinged {
				// A guest that may be hung must not be committed.
				c.Refusal = errNotEnded
			}
			ended++
		}
	}
	return wait, ended
}
