package guestlink

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Probe waits until the guest answers, and returns a number that changes whenever any of its
// programs runs. That is guestproto.UnknownCPU if the agent cannot tell. While the VM is
// paused, no answer comes.
func (s *Session) Probe(ctx context.Context) (cpu int64, err error) { return s.probe(ctx, 0) }

// knock is how the host gets an answer from an agent that was frozen before there were probes.
// Nothing can listen on port 0, so the agent refuses at once.
var knock = guestproto.StreamOpen{Address: []byte{127, 0, 0, 1}}

func (s *Session) probe(ctx context.Context, command uint64) (cpu int64, err error) {
	if s.protocol < guestproto.ProbeVersion {
		stream, err := s.Open(ctx, knock)
		if err == nil {
			_ = stream.Close()
		} else if !errors.As(err, new(guestproto.ClosedError)) {
			return 0, err
		}
		return guestproto.UnknownCPU, nil
	}
	defer s.expectAnswer()()
	var handle uint64
	s.update(func() {
		s.lastHandle++
		handle = s.lastHandle
		s.probes[handle] = nil
		s.link.Send(&guestproto.Probe{Handle: handle, Command: command})
	})
	defer s.update(func() { delete(s.probes, handle) })
	err = s.when(ctx, func() (bool, error) {
		answer := s.probes[handle]
		if answer != nil {
			cpu = answer.CPU
		}
		return answer != nil, nil
	})
	return cpu, err
}

// ping has the guest say something, for which nobody waits. It is called under the lock.
func (s *Session) ping() {
	s.lastHandle++
	if s.protocol >= guestproto.ProbeVersion {
		s.link.Send(&guestproto.Probe{Handle: s.lastHandle, Command: s.lastHandle}) // no command has that handle
		return
	}
	open := knock
	open.Handle = s.lastHandle
	s.link.Send(&open)
}
