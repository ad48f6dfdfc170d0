package guestlink

import (
	"context"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// serviceVersion is the first version of the protocol whose agent keeps a service's output.
const serviceVersion = 3

// Service is the program that an image is made to run, as it was last started in a guest. It is not
// in the table of commands: like a program in the background, it keeps no branch awake and stops no
// rollback. Its JSON is part of State.
type Service struct {
	// Handle is 0 if no service was started since the guest booted.
	Handle uint64 `json:"handle"`
	// A service that has ended has an Outcome or a Refusal.
	Outcome *api.Outcome `json:"outcome,omitempty"`
	Refusal *api.Error   `json:"refusal,omitempty"`

	user string // names the user in a Refusal
}

// Runs reports whether the service was started, and has not ended.
func (v Service) Runs() bool { return v.Handle != 0 && v.Outcome == nil && v.Refusal == nil }

// notice records the service's end, if m tells of it.
func (v *Service) notice(m guestproto.Message) {
	switch m := m.(type) {
	case *guestproto.Exited:
		if m.Handle == v.Handle {
			v.Outcome = outcome(m)
		}
	case *guestproto.Refused:
		if m.Handle == v.Handle {
			v.Refusal = refusalError(&Command{Invocation: api.Invocation{User: v.user}}, m)
		}
	}
}

// StartService sends the guest's service, unless that runs already. It does not wait for the answer.
func (s *Session) StartService(ctx context.Context, start guestproto.Start) error {
	start.Service = true
	if s.protocol < serviceVersion {
		return api.Errorf(api.CodeIncompatibleCommit, "the machine's agent is from a release that has no services").
			WithHint("Boot the machine with this release's agent first: `ramet fork --cold`.")
	}
	return s.waitUntil(ctx, func() (bool, error) {
		if s.service.Runs() {
			return true, nil
		}
		start.Handle = s.newHandle()
		if !guestproto.Fits(&start) {
			return false, api.Errorf(api.CodeInvalidRequest, "the image's command and its variables are too large").
				WithHint("Put the data in a file.")
		}
		s.service = Service{Handle: start.Handle, user: start.User}
		s.alone = false
		s.countWork(nil)
		s.link.Send(&start)
		return true, nil
	})
}

// Service returns the state of the guest's service.
func (s *Session) Service() Service {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.service
}

// AwaitServiceEnd waits until the service has ended, or until limit has passed, which is no error.
func (s *Session) AwaitServiceEnd(ctx context.Context, limit time.Duration) error {
	attempt, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := s.waitUntil(attempt, func() (bool, error) { return !s.service.Runs(), nil })
	if errors.Is(err, context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	return err
}

// ServiceCPU returns the microseconds of CPU time that the service and its children have used, or
// guestproto.UnknownCPU if it does not run.
func (s *Session) ServiceCPU(ctx context.Context) (int64, error) {
	return s.probe(ctx, s.Service().Handle)
}
