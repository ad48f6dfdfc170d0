package guestlink

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// OwnCommand is the id of the command that Run starts. The Log receives its output under that id.
const OwnCommand = "own"

// Run runs one of Ramet's own commands, and fails unless it exits with 0. It is for a guest that
// belongs to no branch. Calls of Run must not overlap.
func (s *Session) Run(ctx context.Context, start guestproto.Start) error {
	outcome, err := s.runOwn(ctx, Command{}, start)
	if err == nil && *outcome.ExitCode != 0 {
		commandLine := start.Line + strings.Join(start.Argv, " ")
		return fmt.Errorf("%q exited with %d in the guest", commandLine, *outcome.ExitCode)
	}
	return err
}

// RunQuietly runs one of Ramet's own commands, and kills it after timeout. It returns the end of the
// command's output, which the Log does not get. It must not overlap with Run, or with a commit.
func (s *Session) RunQuietly(ctx context.Context, start guestproto.Start, timeout time.Duration) (api.Outcome, string, error) {
	var output Tail
	outcome, err := s.runOwn(ctx, Command{Timeout: timeout, output: &output}, start)
	return outcome, output.String(), err
}

func (s *Session) runOwn(ctx context.Context, c Command, start guestproto.Start) (api.Outcome, error) {
	c.ID = OwnCommand
	c.Invocation.User = start.User
	defer s.Forget(OwnCommand)
	if err := s.Start(ctx, c, start); err != nil {
		return api.Outcome{}, err
	}
	var final Command
	err := s.Await(ctx, OwnCommand, func(c *Command) bool {
		final = *c
		return c.Ended()
	})
	switch {
	case err != nil:
		return api.Outcome{}, err
	case final.Refusal != nil:
		return api.Outcome{}, final.Refusal
	}
	return *final.Outcome, nil
}

// Tail is a writer that keeps the end of a guest's output, as much as may go into an error.
type Tail struct{ end []byte }

func (t *Tail) Write(data []byte) (int, error) {
	t.end = append(t.end, data...)
	t.end = t.end[max(0, len(t.end)-maxGuestText):]
	return len(data), nil
}

// String returns what was kept, as valid UTF-8.
func (t *Tail) String() string { return sanitize(string(t.end)) }

// SealDisk has the guest flush all its writes to its disk, and waits until it has. The guest can
// never write to the disk again.
func (s *Session) SealDisk(ctx context.Context) error {
	s.link.Send(&guestproto.SealDisk{})
	return s.waitUntil(ctx, func() (bool, error) {
		if s.sealed != nil && s.sealed.Failure != "" {
			return true, fmt.Errorf("the guest cannot sync its disk: %q", sanitize(s.sealed.Failure))
		}
		return s.sealed != nil, nil
	})
}

// Discard is a Log that drops all output, for a guest that belongs to no branch.
type Discard struct{}

func (Discard) Reserve(context.Context) error     { return nil }
func (Discard) Append(string, api.Stream, []byte) {}
func (Discard) Head() uint64                      { return 0 }
