package e2b

import (
	"context"
	"encoding/json"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/branch"
)

// This file pauses, resumes, kills and times out sandboxes. The methods save, kill, pause, resume
// and endRun need sandbox.changing to be held, so call them from within change.

// retryPeriod is how soon a timeout is tried again after it failed, as on a full disk.
const retryPeriod = 10 * time.Second

// change calls do with a copy of the sandbox's record, while no other change to the sandbox is
// under way. do's context does not end with the caller's, so a change is never left half done.
func (s *Server) change(ctx context.Context, sb *sandbox, do func(context.Context, record) error) error {
	sb.changing.Lock()
	defer sb.changing.Unlock()
	if !s.sandboxes.contains(sb) {
		return errNoSandbox
	}
	ctx = context.WithoutCancel(ctx)
	if _, err := s.branchOf(ctx, sb); err != nil {
		return err
	}
	return do(ctx, sb.currentRecord())
}

// save stores a sandbox's new record, and then puts it into effect.
func (s *Server) save(ctx context.Context, sb *sandbox, rec record) error {
	note, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	if err := org(ctx).Notes.Set(ctx, sb.id, note); err != nil {
		return err
	}
	sb.mu.Lock()
	sb.record = rec
	sb.mu.Unlock()
	s.scheduleTimeout(sb, 0)
	return nil
}

// kill ends a sandbox. Its branch is hibernated, and is released only if the org's settings say so.
func (s *Server) kill(ctx context.Context, sb *sandbox) error {
	return s.endRun(sb, func() error {
		if err := org(ctx).Notes.Retire(ctx, sb.id, "the E2B sandbox ended"); err != nil {
			return err
		}
		s.sandboxes.remove(sb)
		return nil
	})
}

func (s *Server) pause(ctx context.Context, sb *sandbox, rec record) error {
	return s.endRun(sb, func() error {
		if _, err := org(ctx).Branches.ChangeState(ctx, sb.id, branch.Hibernate); err != nil {
			return err
		}
		rec.Paused = true
		rec.EndAt = time.Now().UTC()
		return s.save(ctx, sb, rec)
	})
}

// resume wakes a paused sandbox and gives it the timeout. For a running sandbox it only sets the
// timeout, and only if that makes the sandbox live longer.
func (s *Server) resume(ctx context.Context, sb *sandbox, rec record, timeout time.Duration) error {
	if !rec.Paused && time.Until(rec.EndAt) >= timeout {
		return nil
	}
	if rec.Paused {
		if _, err := org(ctx).Branches.ChangeState(ctx, sb.id, branch.Resume); err != nil {
			return err
		}
		rec.Paused = false
		rec.StartedAt = time.Now().UTC()
	}
	rec.setTimeout(timeout)
	return s.save(ctx, sb, rec)
}

// endRun ends the calls into a sandbox, waits for them, and then calls hibernate.
// If that fails, the sandbox runs on.
func (s *Server) endRun(sb *sandbox, hibernate func() error) error {
	sb.mu.Lock()
	r := sb.run
	sb.run = nil
	sb.mu.Unlock()
	if r != nil {
		r.end(errNotRunning)
		r.calls.Wait()
	}
	err := hibernate()
	if err != nil {
		s.scheduleTimeout(sb, retryPeriod)
	}
	return err
}

// scheduleTimeout sets a sandbox's timer to its record's EndAt, but at least minWait from now.
// If the sandbox has no run and is not paused, it starts one.
func (s *Server) scheduleTimeout(sb *sandbox, minWait time.Duration) {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	wait := max(minWait, time.Until(sb.record.EndAt))
	if sb.run != nil {
		sb.run.timeout.Reset(wait)
		return
	}
	if sb.record.Paused {
		return
	}
	r := &run{timeout: time.NewTimer(wait), watchers: map[string]*watcher{}}
	r.ctx, r.end = context.WithCancelCause(s.life)
	sb.run = r
	s.workers.Go(func() { s.enforceTimeout(sb, r) })
}

// enforceTimeout acts whenever a run's timer fires, until the run ends.
func (s *Server) enforceTimeout(sb *sandbox, r *run) {
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-r.timeout.C:
		}
		ctx, leave, err := s.gate.Enter(s.life, sb.orgID)
		if err != nil {
			s.sandboxes.remove(sb)
			r.end(errNotRunning)
			return
		}
		err = s.timeOut(ctx, sb, r)
		leave()
		switch {
		case !s.sandboxes.contains(sb):
			r.end(errNotRunning)
		case err != nil && s.life.Err() == nil:
			s.log.Error("cannot time a sandbox out", "branch", sb.id, "error", err)
			r.timeout.Reset(retryPeriod)
		}
	}
}

// timeOut pauses or kills a sandbox, unless the run has ended or the timeout is not due after all.
func (s *Server) timeOut(ctx context.Context, sb *sandbox, r *run) error {
	return s.change(ctx, sb, func(ctx context.Context, rec record) error {
		runEnded := r.ctx.Err() != nil
		switch {
		case runEnded:
			return nil
		case time.Until(rec.EndAt) > 0:
			s.scheduleTimeout(sb, 0)
			return nil
		case rec.AutoPause:
			return s.pause(ctx, sb, rec)
		default:
			return s.kill(ctx, sb)
		}
	})
}
