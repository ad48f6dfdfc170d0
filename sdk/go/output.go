package ramet

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Output returns the next page of what a branch printed or, if ref is not a
// branch, of what that commit's command printed.
func (c *Client) Output(ctx context.Context, ref string, afterSeq uint64) (api.OutputPage, error) {
	query := url.Values{"after_seq": {strconv.FormatUint(afterSeq, 10)}}
	return call[api.OutputPage](ctx, c, request{method: http.MethodGet, path: route("refs", ref, "output"), query: query})
}

// ReplayOptions select a part of the output.
type ReplayOptions struct {
	AfterSeq uint64
	Follow   bool // wait for more until the branch is released
}

// Replay calls each with every frame that Output would page through.
func (c *Client) Replay(ctx context.Context, ref string, opts ReplayOptions, each func(api.Frame) error) error {
	// A name or REF~N could mean something else by the time a cut stream resumes.
	target, err := c.Resolve(ctx, ref)
	if err != nil {
		return err
	}
	ref = target.Commit.ID
	if target.Branch != nil {
		ref = target.Branch.ID
	}
	query := url.Values{"follow": {strconv.FormatBool(opts.Follow)}}
	_, err = c.stream(ctx, route("refs", ref, "output", "stream"), query, opts.AfterSeq, each)
	return err
}

// WriteTo returns a function for Replay and Attach that writes each frame's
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

// stream reads a stream to its last event, and resumes it wherever it is cut.
func (c *Client) stream(ctx context.Context, path string, query url.Values, after uint64, each func(api.Frame) error) (api.Event, error) {
	var event api.Event
	err := retry(ctx, c.patience, func() (progressed bool, err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		watchdog := time.AfterFunc(c.silence, cancel)
		defer watchdog.Stop()
		query.Set("after_seq", strconv.FormatUint(after, 10))
		resp, err := c.send(ctx, request{method: http.MethodGet, path: path, query: query})
		if err != nil {
			return false, err
		}
		defer resp.Body.Close()
		for events := json.NewDecoder(resp.Body); ; progressed = true {
			event = api.Event{}
			watchdog.Reset(c.silence)
			if err := events.Decode(&event); err != nil {
				return progressed, lostError{err}
			}
			watchdog.Stop() // the time that each takes is not the daemon's silence
			switch {
			case event.Error != nil:
				return true, event.Error
			case event.End:
				return true, nil
			case event.Frame != nil:
				if err := each(*event.Frame); err != nil {
					return true, err
				}
				after = event.Frame.Seq
			}
		}
	})
	return event, err
}
