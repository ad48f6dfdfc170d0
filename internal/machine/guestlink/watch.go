package guestlink

import (
	"context"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// docs/machines.md states these. All count only the time in which the vCPUs run.
const (
	// pingAfter is how long a guest that somebody waits for may be quiet before it is asked.
	pingAfter = 5 * time.Second
	// DefaultHangLimit is how long it then has to answer, unless Session.HangLimit is changed.
	DefaultHangLimit = time.Minute
	// bootFactor multiplies that limit until the agent of a guest that boots has first spoken.
	bootFactor = 5
	// KillLimit is how long a guest has to end a command whose time is up.
	KillLimit = 25 * time.Second

	watchPeriod = time.Second
)

// ErrHung is why Watch gives up on a guest.
var ErrHung = api.Errorf(api.CodeVMFailed, "the guest has stopped answering").
	WithHint("The branch is back where it was last saved. If it hangs there too, restore an earlier commit.")

var errNotEnded = api.Errorf(api.CodeVMFailed, "the command timed out, and its guest does not answer, so nothing was committed").
	WithHint("If the guest stays silent, the branch goes back to where it was last saved.")

// runClock measures how long a VM's vCPUs have run, over all the VMs that it descends from.
type runClock struct {
	before time.Duration
	since  time.Time // zero while they stand still
}

func (c runClock) now() time.Duration {
	if c.paused() {
		return c.before
	}
	return c.before + time.Since(c.since)
}

func (c runClock) paused() bool { return c.since.IsZero() }

// SetPaused says whether the vCPUs stand still, as they do in a new session.
func (s *Session) SetPaused(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock = runClock{before: s.clock.now()}
	if !paused {
		s.clock.since = time.Now()
		s.alertWatch()
	}
}

// Paused reports whether the vCPUs stand still.
func (s *Session) Paused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clock.paused()
}

// expectAnswer notes that somebody waits for the guest, until answered is called.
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

func (s *Session) alertWatch() {
	select {
	case s.alert <- struct{}{}:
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
		wait, err := w.look()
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
		case <-s.alert:
		case <-timer.C:
		}
	}
}

// watchdog is the state of one call of Watch.
type watchdog struct {
	session  *Session
	withheld func() time.Duration

	lookedAt time.Duration // on the session's clock
	quiet    time.Duration // since the guest was last heard, up to the ping
	pinged   bool
	silent   time.Duration // since the ping
}

// look returns how long to wait before the next look, or 0 to wait for an alert.
func (w *watchdog) look() (wait time.Duration, err error) {
	s, wasPinged := w.session, w.pinged
	var excused time.Duration
	if wasPinged {
		excused = w.withheld()
	}

	s.mu.Lock()
	elapsed := s.clock.now() - w.lookedAt
	w.lookedAt += elapsed
	elapsed = min(elapsed, 2*watchPeriod) // a later look shows that nobody waited, or that the daemon stood still
	if s.frozen || s.backedUp {           // the host is not listening
		excused = elapsed
	}
	awaited := w.listen(elapsed, excused)
	wait, ended := w.enforceTimeouts()
	limit := s.HangLimit
	if s.booting {
		limit *= bootFactor
	}
	if !awaited || s.clock.paused() {
		wait = 0
	}
	s.mu.Unlock()

	if w.pinged && !wasPinged {
		w.withheld() // what came before the ping does not count
	}
	for range ended {
		s.ended()
	}
	if w.silent >= limit {
		return 0, ErrHung
	}
	return wait, nil
}

// listen pings a quiet guest and counts its silence. It reports whether anybody waits for the guest.
func (w *watchdog) listen(elapsed, excused time.Duration) (awaited bool) {
	s := w.session
	awaited = s.waiters > 0 || len(s.running()) > 0
	switch {
	case s.heard.Swap(false):
		w.quiet, w.pinged, w.silent = 0, false, 0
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

// enforceTimeouts kills each command whose time is up. If the guest has not ended it after
// KillLimit, the host declares it ended, and the detection of a hang goes on.
func (w *watchdog) enforceTimeouts() (wait time.Duration, ended int) {
	s := w.session
	wait = watchPeriod
	for _, c := range s.running() {
		overdue := w.lookedAt - c.Deadline
		switch {
		case c.Timeout == 0 || s.frozen:
		case overdue < 0:
			wait = min(wait, -overdue)
		case !c.TimedOut:
			c.TimedOut = true
			s.link.Send(&guestproto.Signal{Handle: c.Handle, Number: int64(syscall.SIGKILL)})
			w.ping()
		case overdue >= KillLimit && !w.pinged, overdue >= KillLimit+2*watchPeriod:
			s.end(c, &guestproto.Exited{TimedOut: true, Duration: c.Timeout + overdue})
			if w.pinged { // a guest that may hang must not be committed
				c.Refusal = errNotEnded
			}
			ended++
		}
	}
	return wait, ended
}
