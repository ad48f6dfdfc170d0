package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// record is what is stored of a sandbox, as the note of its branch.
// Stored records must keep loading, so fields may only be added.
type record struct {
	Template string            `json:"template"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Grants holds the tokens of each API key that has obtained any.
	Grants []grant `json:"grants,omitempty"`
	// PrivatePorts makes the requests for the guest's ports need a token. Read it with hasPrivatePorts.
	PrivatePorts bool `json:"private_ports,omitempty"`
	// OldAccessToken and OldTrafficToken are the tokens of the first release, which had a traffic token
	// only for private ports. They belong to no API key, so no revocation could end them, and they are
	// not accepted. They are still stored, since a sandbox may move to a host of that release while a
	// fleet is upgraded, and there an empty token would match a request that has none.
	OldAccessToken  string `json:"access_token"`
	OldTrafficToken string `json:"traffic_token,omitempty"`
	// MaskHost, unless it is empty, replaces the Host header of those requests.
	MaskHost  string    `json:"mask_host,omitempty"`
	StartedAt time.Time `json:"started_at"`
	// EndAt is when a running sandbox will time out, or when a paused one was paused.
	EndAt time.Time `json:"end_at"`
	// Timeout is the timeout that a client gave most recently.
	Timeout time.Duration `json:"timeout_ns"`
	Paused  bool          `json:"paused,omitempty"`
	// AutoPause makes a timeout pause the sandbox instead of killing it.
	AutoPause bool `json:"auto_pause,omitempty"`
	// AutoResume makes any call into a paused sandbox resume it.
	AutoResume bool `json:"auto_resume,omitempty"`
}

func (r *record) hasPrivatePorts() bool { return r.PrivatePorts || r.OldTrafficToken != "" }

// setTimeout makes the sandbox time out this long from now.
func (r *record) setTimeout(timeout time.Duration) {
	r.Timeout = timeout
	r.EndAt = time.Now().UTC().Add(timeout)
}

// sandbox is an E2B sandbox that is running or paused. While it counts as running, Ramet may still
// hibernate and wake its branch without the client noticing.
type sandbox struct {
	// id is also the id of the branch.
	id    string
	orgID string

	// changing is held through each change of the sandbox's life, including its I/O. See
	// Server.change. It is taken before mu.
	changing sync.Mutex

	// mu guards the fields below, and is never held during I/O.
	mu     sync.Mutex
	record record
	// run is nil unless the sandbox is running.
	run     *run
	samples []metric
}

// run is the period from a sandbox's start or resume until its pause or its end.
type run struct {
	// ctx ends with the run, which end brings about.
	ctx context.Context
	end context.CancelCauseFunc
	// calls counts the calls into the sandbox. A pause waits for them, since each could wake the branch.
	calls sync.WaitGroup
	// timeout fires when the sandbox may have timed out.
	timeout *time.Timer
	// watchers is guarded by sandbox.mu.
	watchers map[string]*watcher
}

// currentRecord returns a copy of the sandbox's record.
func (sb *sandbox) currentRecord() record {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	return sb.record
}

// joinRun starts a call into a running sandbox. The context that it returns names the sandbox, and
// ends with the run. Unless it fails, leave must be called when the call is over.
func (sb *sandbox) joinRun(ctx context.Context) (_ context.Context, leave func(), _ error) {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	r := sb.run
	if r == nil {
		return ctx, nil, errNotRunning
	}
	r.calls.Add(1)
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, sandboxKey{}, sb))
	stopWatching := context.AfterFunc(r.ctx, func() { cancel(context.Cause(r.ctx)) })
	return ctx, func() {
		stopWatching()
		cancel(nil)
		r.calls.Done()
	}, nil
}

// sandboxSet holds this host's sandboxes that have not ended. It is safe for concurrent use.
type sandboxSet struct {
	mu   sync.Mutex
	byID map[string]*sandbox
}

// find returns nil if no sandbox has the id.
func (set *sandboxSet) find(id string) *sandbox {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.byID[id]
}

// contains reports whether sb is in the set, as opposed to having been removed or replaced.
func (set *sandboxSet) contains(sb *sandbox) bool { return set.find(sb.id) == sb }

func (set *sandboxSet) all() []*sandbox {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Collect(maps.Values(set.byID))
}

func (set *sandboxSet) add(sb *sandbox) {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.byID[sb.id] = sb
}

// remove does nothing if another sandbox has since been added under the same id.
func (set *sandboxSet) remove(sb *sandbox) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.byID[sb.id] == sb {
		delete(set.byID, sb.id)
	}
}

// loadOrg loads every sandbox that an org has stored.
func (s *Server) loadOrg(orgID string) error {
	ctx, leave, err := s.gate.Enter(s.life, orgID)
	if err != nil {
		return err
	}
	defer leave()
	notes, err := org(ctx).Notes.All(ctx)
	if err != nil {
		return err
	}
	for id, note := range notes {
		if err := s.load(orgID, id, note); err != nil {
			return err
		}
	}
	return nil
}

// load adds the sandbox that a branch's note describes, and starts its timeout.
func (s *Server) load(orgID, id string, note json.RawMessage) error {
	sb := &sandbox{id: id, orgID: orgID}
	if err := json.Unmarshal(note, &sb.record); err != nil {
		return err
	}
	s.sandboxes.add(sb)
	s.scheduleTimeout(sb, 0)
	return nil
}

// findOwn returns the sandbox with this id, or errNoSandbox if the caller's org has none.
func (s *Server) findOwn(ctx context.Context, id string) (*sandbox, error) {
	sb := s.sandboxes.find(id)
	if sb == nil || sb.orgID != org(ctx).ID {
		return nil, errNoSandbox
	}
	return sb, nil
}

// branchOf returns a sandbox's branch. If that has been released through Ramet's own API, or its
// org removed, it removes the sandbox and returns errNoSandbox.
func (s *Server) branchOf(ctx context.Context, sb *sandbox) (api.Branch, error) {
	b, err := org(ctx).Branches.Get(ctx, sb.id)
	code := api.CodeOf(err)
	if code == api.CodeNotFound || code == api.CodeBranchReleased || b.State == api.StateReleased {
		s.sandboxes.remove(sb)
		return b, errNoSandbox
	}
	return b, err
}

// enterOrgFunc starts a call in a sandbox's org, by one of the Gate's ways in.
type enterOrgFunc func(ctx context.Context) (_ context.Context, leave func(), _ error)

// enter starts a call in a sandbox's org and then in its run. Unless it fails, leave must be called
// when the call is over.
func (s *Server) enter(ctx context.Context, sb *sandbox, enterOrg enterOrgFunc) (_ context.Context, leave func(), _ error) {
	ctx, leaveOrg, err := enterOrg(ctx)
	switch {
	case api.CodeOf(err) == api.CodeNotFound:
		return ctx, nil, errNotRunning
	case api.CodeOf(err) == api.CodeUnauthorized:
		return ctx, nil, errTokenRevoked
	case err != nil:
		return ctx, nil, err
	}
	if err := s.prepareForCall(ctx, sb); err != nil {
		leaveOrg()
		if errors.Is(err, errNoSandbox) {
			return ctx, nil, errNotRunning
		}
		return ctx, nil, err
	}
	ctx, leaveRun, err := sb.joinRun(ctx)
	if err != nil {
		leaveOrg()
		return ctx, nil, err
	}
	return ctx, func() {
		leaveRun()
		leaveOrg()
	}, nil
}

// prepareForCall checks that a sandbox's branch still lives, and resumes a paused sandbox that has
// AutoResume.
func (s *Server) prepareForCall(ctx context.Context, sb *sandbox) error {
	if _, err := s.branchOf(ctx, sb); err != nil {
		return err
	}
	if !sb.currentRecord().AutoResume {
		return nil
	}
	return s.change(ctx, sb, func(ctx context.Context, rec record) error {
		if !rec.Paused {
			return nil
		}
		return s.resume(ctx, sb, rec, max(rec.Timeout, defaultTimeout))
	})
}
