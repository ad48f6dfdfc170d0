package guestlink

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/trust"
)

// Step is a program of a build, which the agent runs in a container.
type Step struct {
	guestproto.Step
	Mounts       []guestproto.StepMount
	Certificates trust.Set
	// Print is called with each piece of the output, which it must not keep. If it fails, so does RunStep.
	Print func(stream api.Stream, data []byte) error
}

// RunStep runs a step, and waits until all of its processes are gone. If it fails, they may still run.
func (s *Session) RunStep(ctx context.Context, step Step) (api.Outcome, error) {
	answered := s.expectAnswer()
	defer answered()
	stream, err := s.Open(ctx, guestproto.StreamOpen{Service: guestproto.ServiceStep})
	if err != nil {
		return api.Outcome{}, err
	}
	defer stream.Close()
	stopClosing := context.AfterFunc(ctx, func() { _ = stream.Close() })
	defer stopClosing()

	conn := guestproto.NewJob(stream)
	messages := []guestproto.Message{&step.Step, step.Certificates.Message()}
	for _, mount := range step.Mounts {
		messages = append(messages, &mount)
	}
	for _, m := range append(messages, &guestproto.End{}) {
		if err := conn.Send(m); err != nil {
			return api.Outcome{}, jobError(ctx, err)
		}
	}
	ended, err := step.receive(conn)
	return ended, jobError(ctx, err)
}

// receive passes on the output, and returns the outcome once the End has come.
func (step Step) receive(conn *guestproto.Job) (api.Outcome, error) {
	var ended *api.Outcome
	for {
		m, err := guestproto.Next[guestproto.Message](conn)
		if errors.Is(err, io.EOF) && ended != nil {
			return *ended, nil
		}
		if err != nil {
			return api.Outcome{}, err
		}
		switch m := m.(type) {
		case *guestproto.Output:
			stream := api.Stdout
			if m.Stderr {
				stream = api.Stderr
			}
			if err := step.Print(stream, m.Data); err != nil {
				return api.Outcome{}, err
			}
		case *guestproto.Exited:
			ended = outcome(m)
		default:
			return api.Outcome{}, fmt.Errorf("%w: %T in a step", guestproto.ErrViolation, m)
		}
	}
}
