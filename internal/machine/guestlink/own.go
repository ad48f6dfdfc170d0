package guestlink

import (
	"context"
	"fmt"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// OwnCommand is the id under which a Log gets what Run's command prints.
const OwnCommand = "own"

// Run runs a command of Ramet's own, one at a time, and fails unless it exits
// with 0. It is for a guest that belongs to no branch.
func (s *Session) Run(ctx context.Context, start guestproto.Start) error {
	const id = OwnCommand
	defer s.Forget(id)
	if err := s.Start(ctx, Command{ID: id}, start); err != nil {
		return err
	}
	var end Command
	err := s.Await(ctx, id, func(c *Command) bool {
		end = *c
		return c.Ended()
	})
	switch {
	case err != nil:
		return err
	case end.Refusal != nil:
		return end.Refusal
	case *end.Outcome.ExitCode != 0:
		return fmt.Errorf("%q exited with %d in the guest", start.Line+strings.Join(start.Argv, " "), *end.Outcome.ExitCode)
	}
	return nil
}

// SealDisk waits until the guest's disk holds all that was written to its files.
// The guest can never write to it again.
func (s *Session) SealDisk(ctx context.Context) error {
	s.link.Send(&guestproto.SealDisk{})
	return s.when(ctx, func() (bool, error) {
		if s.sealed != nil && s.sealed.Failure != "" {
			return true, fmt.Errorf("the guest cannot sync its disk: %q", guestText(s.sealed.Failure))
		}
		return s.sealed != nil, nil
	})
}

// Discard is the Log of a guest that belongs to no branch.
type Discard struct{}

func (Discard) Reserve(context.Context) error     { return nil }
func (Discard) Append(string, api.Stream, []byte) {}
func (Discard) Head() uint64                      { return 0 }
