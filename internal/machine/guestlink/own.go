package guestlink

import (
	"context"
	"fmt"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// OwnCommand is the id of the command that Run starts. The Log receives its output under that id.
const OwnCommand = "own"

// Run runs one of Ramet's own commands, and fails unless it exits with 0. It is for a guest that
// belongs to no branch. Calls of Run must not overlap.
func (s *Session) Run(ctx context.Context, start guestproto.Start) error {
	defer s.Forget(OwnCommand)
	if err := s.Start(ctx, Command{ID: OwnCommand}, start); err != nil {
		return err
	}
	var final Command
	err := s.Await(ctx, OwnCommand, func(c *Command) bool {
		final = *c
		return c.Ended()
	})
	switch {
	case err != nil:
		return err
	case final.Refusal != nil:
		return final.Refusal
	case *final.Outcome.ExitCode != 0:
		commandLine := start.Line + strings.Join(start.Argv, " ")
		return fmt.Errorf("%q exited with %d in the guest", commandLine, *final.Outcome.ExitCode)
	}
	return nil
}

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
