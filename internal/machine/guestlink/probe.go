package guestlink

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Probe waits until the guest answers, and returns a number that changes whenever any of the
// guest's programs runs. The number is guestproto.UnknownCPU if the agent cannot tell. No answer
// comes while the VM is paused.
func (s *Session) Probe(ctx context.Context) (cpu int64, err error) { return s.probe(ctx, 0) }

// closedPort is how the host gets an answer from a version 2 agent, which has no Probe. Nothing can
// listen on port 0, so the agent refuses the stream at once.
var closedPort = guestproto.StreamOpen{Address: []byte{127, 0, 0, 1}}

// probe returns the CPU time of the command with the given handle, or of all programs if that is 0.
func (s *Session) probe(ctx context.Context, command uint64) (cpu int64, err error) {
	if s.protocol < guestproto.ProbeVersion {
		return s.probeVersion2(ctx)
	}
	answered := s.expectAnswer()
	defer answered()
	var handle uint64
	s.update(func() {
		handle = s.newHandle()
		s.probes[handle] = nil
		s.link.Send(&guestproto.Probe{Handle: handle, Command: command})
	})
	defer s.update(func() { delete(s.probes, handle) })
	err = s.waitUntil(ctx, func() (bool, error) {
		answer := s.probes[handle]
		if answer == nil {
			return false, nil
		}
		cpu = answer.CPU
		return true, nil
	})
	return cpu, err
}

// probeVersion2 waits until a version 2 agent answers. Such an agent cannot measure CPU time.
func (s *Session) probeVersion2(ctx context.Context) (cpu int64, err error) {
	stream, err := s.Open(ctx, closedPort)
	if err == nil {
		_ = stream.Close()
	} else if !errors.As(err, new(guestproto.ClosedError)) {
		return 0, err
	}
	return guestproto.UnknownCPU, nil
}

// ping sends a message that makes the agent answer, and does not wait for the answer. The caller
// holds mu.
func (s *Session) ping() {
	handle := s.newHandle()
	if s.protocol >= guestproto.ProbeVersion {
		// No command has this handle, so the agent has nothing to measure.
		s.link.Send(&guestproto.Probe{Handle: handle, Command: handle})
		return
	}
	open := closedPort
	open.Handle = handle
	s.link.Send(&open)
}
