package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
)

// retryPeriod is how soon a timeout that failed, as on a full disk, is tried again.
const retryPeriod = 10 * time.Second

// note is what is stored with a sandbox's branch. Fields are only added.
type note struct {
	Template     string            `json:"template"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	AccessToken  string            `json:"access_token"`
	TrafficToken string            `json:"traffic_token,omitempty"` // set if its ports are not public
	MaskHost     string            `json:"mask_host,omitempty"`
	StartedAt    time.Time         `json:"started_at"`
	EndAt        time.Time         `json:"end_at"`
	Timeout      time.Duration     `json:"timeout_ns"` // the last that was given
	Paused       bool              `json:"paused,omitempty"`
	AutoPause    bool              `json:"auto_pause,omitempty"`
	AutoResume   bool              `json:"auto_resume,omitempty"`
}

func (n *note) extend(timeout time.Duration) {
	n.Timeout, n.EndAt = timeout, time.Now().UTC().Add(timeout)
}

// sandbox is one that runs or is paused. While it runs, Ramet may hibernate and wake its branch unseen.
type sandbox struct {
	id, org string
	// changing is held through each change of the note or the run, which also take mu to write.
	changing sync.Mutex
	mu       sync.Mutex
	note     note
	run      *run // nil unless it runs
	samples  []metric
}

// run is the time from a start or a resume to a pause or the end.
type run struct {
	context.Context
	end      context.CancelCauseFunc
	calls    sync.WaitGroup // all that could wake the branch
	timer    *time.Timer
	watchers map[string]*watcher // guarded by sandbox.mu
}

func (b *sandbox) state() note {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.note
}

func (s *Server) find(id string) *sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sandboxes[id]
}

func (s *Server) all() (list []*sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.sandboxes {
		list = append(list, b)
	}
	return list
}

func (s *Server) add(b *sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sandboxes[b.id] = b
}

func (s *Server) forget(b *sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sandboxes[b.id] == b {
		delete(s.sandboxes, b.id)
	}
}

func (s *Server) recover(orgID string) error {
	ctx, leave, err := s.engine.Enter(s.life, orgID)
	if err != nil {
		return err
	}
	defer leave()
	notes, err := org(ctx).Notes(ctx)
	for id, text := range notes {
		if err := s.takeUp(orgID, id, text); err != nil {
			return err
		}
	}
	return err
}

func (s *Server) takeUp(org, id string, text json.RawMessage) error {
	b := &sandbox{id: id, org: org}
	err := json.Unmarshal(text, &b.note)
	if err == nil {
		s.add(b)
		s.follow(b, 0)
	}
	return err
}

// branchOf fails for a sandbox that was released, or whose org was removed.
func (s *Server) branchOf(ctx context.Context, b *sandbox) (api.Branch, error) {
	row, err := org(ctx).Branch(ctx, b.id)
	if code := api.CodeOf(err); code == api.CodeNotFound || code == api.CodeBranchReleased || row.State == api.StateReleased {
		s.forget(b)
		return row, errNoSandbox
	}
	return row, err
}

// change calls do while no other change is under way. A caller who leaves does not stop it.
func (s *Server) change(ctx context.Context, b *sandbox, do func(context.Context, note) error) error {
	if b == nil || b.org != org(ctx).ID() {
		return errNoSandbox
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	if s.find(b.id) != b {
		return errNoSandbox
	}
	ctx = context.WithoutCancel(ctx)
	if _, err := s.branchOf(ctx, b); err != nil {
		return err
	}
	return do(ctx, b.state())
}

// The methods from here to enter are for use within change.

func (s *Server) save(ctx context.Context, b *sandbox, n note) error {
	text, _ := json.Marshal(n) // its fields all can be
	if err := org(ctx).SetNote(ctx, b.id, text); err != nil {
		return err
	}
	b.mu.Lock()
	b.note = n
	b.mu.Unlock()
	s.follow(b, 0)
	return nil
}

// follow gives a sandbox that is not paused a run, which times out when its note says,
// and no sooner than least.
func (s *Server) follow(b *sandbox, least time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	left := max(least, time.Until(b.note.EndAt))
	if b.run != nil {
		b.run.timer.Reset(left)
	} else if !b.note.Paused {
		r := &run{timer: time.NewTimer(left), watchers: map[string]*watcher{}}
		r.Context, r.end = context.WithCancelCause(s.life)
		b.run = r
		s.workers.Go(func() { s.awaitTimeout(b, r) })
	}
}

func (s *Server) awaitTimeout(b *sandbox, r *run) {
	for {
		select {
		case <-r.Done():
			return
		case <-r.timer.C:
		}
		ctx, leave, err := s.engine.Enter(s.life, b.org)
		if err != nil {
			s.forget(b)
			r.end(errGone)
			return
		}
		err = s.change(ctx, b, func(ctx context.Context, n note) error {
			switch {
			case r.Err() != nil:
			case time.Until(n.EndAt) > 0:
				s.follow(b, 0)
			case n.AutoPause:
				return s.pause(ctx, b, n)
			default:
				return s.kill(ctx, b)
			}
			return nil
		})
		if leave(); s.find(b.id) != b {
			r.end(errGone)
		} else if err != nil && s.life.Err() == nil {
			s.log.Error("cannot time a sandbox out", "branch", b.id, "error", err)
			r.timer.Reset(retryPeriod)
		}
	}
}

// stop ends the calls into a sandbox, and then calls sleep. If that fails, the sandbox runs on.
func (s *Server) stop(b *sandbox, sleep func() error) error {
	b.mu.Lock()
	r := b.run
	b.run = nil
	b.mu.Unlock()
	if r != nil {
		r.end(errGone)
		r.calls.Wait()
	}
	err := sleep()
	if err != nil {
		s.follow(b, retryPeriod)
	}
	return err
}

func (s *Server) kill(ctx context.Context, b *sandbox) error {
	return s.stop(b, func() error {
		err := org(ctx).Retire(ctx, b.id, "the E2B sandbox ended")
		if err == nil {
			s.forget(b)
		}
		return err
	})
}

func (s *Server) pause(ctx context.Context, b *sandbox, n note) error {
	return s.stop(b, func() error {
		if _, err := org(ctx).Move(ctx, b.id, branch.Hibernate); err != nil {
			return err
		}
		n.Paused, n.EndAt = true, time.Now().UTC()
		return s.save(ctx, b, n)
	})
}

// resume only ever puts off the timeout of a sandbox that runs.
func (s *Server) resume(ctx context.Context, b *sandbox, n note, timeout time.Duration) error {
	if n.Paused {
		if _, err := org(ctx).Move(ctx, b.id, branch.Resume); err != nil {
			return err
		}
		n.Paused, n.StartedAt = false, time.Now().UTC()
	} else if time.Until(n.EndAt) >= timeout {
		return nil
	}
	n.extend(timeout)
	return s.save(ctx, b, n)
}

// enter starts a call into a sandbox, whose context ends with the run. admit lets it into the org.
func (s *Server) enter(ctx context.Context, b *sandbox, admit func(context.Context, string) (context.Context, func(), error)) (_ context.Context, leave func(), err error) {
	ctx, exit, err := admit(ctx, b.org)
	if api.CodeOf(err) == api.CodeNotFound {
		err = errGone
	}
	if err != nil {
		return ctx, nil, err
	}
	if _, err = s.branchOf(ctx, b); err == nil && b.state().AutoResume {
		err = s.change(ctx, b, func(ctx context.Context, n note) error {
			if !n.Paused {
				return nil
			}
			return s.resume(ctx, b, n, max(n.Timeout, defaultTimeout))
		})
	}
	var part func()
	if err == nil {
		ctx, part, err = b.join(ctx)
	} else if errors.Is(err, errNoSandbox) {
		err = errGone
	}
	if err != nil {
		exit()
		return ctx, nil, err
	}
	return ctx, func() {
		part()
		exit()
	}, nil
}

// join makes the caller one of a run's calls.
func (b *sandbox) join(ctx context.Context) (_ context.Context, part func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.run
	if r == nil {
		return ctx, nil, errGone
	}
	r.calls.Add(1)
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, sandboxKey{}, b))
	stop := context.AfterFunc(r, func() { cancel(context.Cause(r)) })
	return ctx, func() {
		stop()
		cancel(nil)
		r.calls.Done()
	}, nil
}
