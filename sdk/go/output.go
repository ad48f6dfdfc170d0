package ramet

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Page selects a run of frames or events. The zero Page is the first page, of the largest size.
type Page struct {
	AfterSeq uint64
	Limit    int
}

func (r request) withPage(page Page) request {
	if page.Limit != 0 {
		r = r.with("limit", page.Limit)
	}
	return r.with("after_seq", page.AfterSeq)
}

// GetOutput returns the next page of what a branch printed or, if ref is not a
// branch, of what that commit's command printed.
func (c *Client) GetOutput(ctx context.Context, ref Ref, page Page) (api.OutputPage, error) {
	return call[api.OutputPage](ctx, c, get(route("refs", ref, "output")).withPage(page))
}

// ReplayOptions select a part of the output.
type ReplayOptions struct {
	AfterSeq uint64
	// Follow waits for more output until the branch is released.
	Follow bool
}

// Replay calls each with every frame that GetOutput would page through.
func (c *Client) Replay(ctx context.Context, ref Ref, opts ReplayOptions, each func(api.Frame) error) error {
	// A name or REF~N could mean something else by the time a cut stream resumes.
	target, err := c.Resolve(ctx, ref)
	if err != nil {
		return err
	}
	ref = target.Commit.ID
	if target.Branch != nil {
		ref = target.Branch.ID
	}
	reader := streamReader{
		client:   c,
		request:  get(route("refs", ref, "output", "stream")).with("follow", opts.Follow),
		afterSeq: opts.AfterSeq,
		onFrame:  each,
	}
	_, err = reader.readToEnd(ctx)
	return err
}

// WriteTo returns a function for Replay and Frames that writes each frame's
// bytes to the writer of its stream.
func WriteTo(stdout, stderr io.Writer) func(api.Frame) error {
	return func(f api.Frame) error {
		w := stdout
		if f.Stream == api.Stderr {
			w = stderr
		}
		_, err := w.Write(f.Data)
		return err
	}
}

// streamReader reads a stream of frames, and resumes it wherever it is cut.
type streamReader struct {
	client  *Client
	request request
	// afterSeq is the number of the last frame that onFrame has taken.
	afterSeq uint64
	onFrame  func(api.Frame) error
	// onNotice may be nil.
	onNotice func(text string)
}

// readToEnd passes on every frame and notice, and returns the stream's last line.
func (s *streamReader) readToEnd(ctx context.Context) (last api.StreamLine, err error) {
	err = retry(ctx, s.client.patience, func() (progressed bool, err error) {
		last, progressed, err = s.readOnce(ctx)
		return progressed, err
	})
	return last, err
}

// readOnce reads from one connection, until the stream ends or the connection is lost. Any
// whole line counts as progress, even a heartbeat.
func (s *streamReader) readOnce(ctx context.Context) (last api.StreamLine, progressed bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(s.client.silence, cancel)
	defer watchdog.Stop()
	resp, err := s.client.send(ctx, s.request.with("after_seq", s.afterSeq))
	if err != nil {
		return last, false, err
	}
	defer resp.Body.Close()

	lines := json.NewDecoder(resp.Body)
	for {
		var line api.StreamLine
		watchdog.Reset(s.client.silence)
		if err := lines.Decode(&line); err != nil {
			return last, progressed, lost(err)
		}
		// The time that the callbacks take is not the daemon's silence.
		watchdog.Stop()
		progressed = true
		switch {
		case line.Error != nil:
			return last, true, s.client.refused(line.Error)
		case line.End:
			return line, true, nil
		case line.Notice != "" && s.onNotice != nil:
			s.onNotice(line.Notice)
		case line.Frame != nil:
			if err := s.onFrame(*line.Frame); err != nil {
				return last, true, err
			}
			s.afterSeq = line.Frame.Seq
		}
	}
}
