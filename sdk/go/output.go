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

// Page selects a run of frames or events. The zero Page is the first, at full size.
type Page struct {
	AfterSeq uint64
	Limit    int
}

func (p Page) query() url.Values {
	query := url.Values{"after_seq": {strconv.FormatUint(p.AfterSeq, 10)}}
	if p.Limit != 0 {
		query.Set("limit", strconv.Itoa(p.Limit))
	}
	return query
}

// GetOutput returns the next page of what a branch printed or, if ref is not a
// branch, of what that commit's command printed.
func (c *Client) GetOutput(ctx context.Context, ref Ref, page Page) (api.OutputPage, error) {
	return call[api.OutputPage](ctx, c, request{method: http.MethodGet, path: route("refs", ref, "output"), query: page.query()})
}

// ReplayOptions select a part of the output.
type ReplayOptions struct {
	AfterSeq uint64
	Follow   bool // wait for more until the branch is released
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
	query := url.Values{"follow": {strconv.FormatBool(opts.Follow)}}
	_, err = c.stream(ctx, route("refs", ref, "output", "stream"), query, opts.AfterSeq, each, nil)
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

// stream reads a stream to its last line, and resumes it wherever it is cut.
func (c *Client) stream(ctx context.Context, path string, query url.Values, after uint64, each func(api.Frame) error, notice func(string)) (api.StreamLine, error) {
	var line api.StreamLine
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
		for lines := json.NewDecoder(resp.Body); ; progressed = true {
			line = api.StreamLine{}
			watchdog.Reset(c.silence)
			if err := lines.Decode(&line); err != nil {
				return progressed, lost(err)
			}
			watchdog.Stop() // the time that each takes is not the daemon's silence
			switch {
			case line.Error != nil:
				return true, c.refused(line.Error)
			case line.End:
				return true, nil
			case line.Notice != "" && notice != nil:
				notice(line.Notice)
			case line.Frame != nil:
				if err := each(*line.Frame); err != nil {
					return true, err
				}
				after = line.Frame.Seq
			}
		}
	})
	return line, err
}
