package firecracker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const apiSocket = "api"

type object = map[string]any

// put is one PUT request.
type put struct {
	path string
	body object
}

// refusedError is an answer from Firecracker.
type refusedError string

func (e refusedError) Error() string { return string(e) }

// dialAPI waits for Firecracker to listen, of which it gives no sign.
func (m *machine) dialAPI(ctx context.Context, _, _ string) (net.Conn, error) {
	for start := time.Now(); ; {
		conn, err := m.Folder.Dial(ctx, apiSocket)
		if err == nil {
			return conn, nil
		}
		if err := m.backOff(ctx, start); err != nil {
			return nil, err
		}
	}
}

// backOff sleeps for a small part of the time that has been waited since start,
// so that a fast host loses no time and a slow one no CPU.
func (m *machine) backOff(ctx context.Context, start time.Time) error {
	select {
	case <-time.After(min(time.Since(start)/8+100*time.Microsecond, time.Second)):
		return nil
	case <-m.Done():
		return m.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// request makes one call, and decodes its answer unless that is nil.
func (m *machine) request(ctx context.Context, method, path string, body object, answer any) error {
	var content []byte
	if body != nil {
		content, _ = json.Marshal(body) // it holds only plain values
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://firecracker"+path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	resp, err := m.api.RoundTrip(req)
	if err != nil {
		return m.Blame(ctx, err)
	}
	defer resp.Body.Close()
	reply := json.NewDecoder(io.LimitReader(resp.Body, 64<<10))
	if resp.StatusCode >= http.StatusMultipleChoices {
		var fault struct {
			Message string `json:"fault_message"`
		}
		_ = reply.Decode(&fault) // the status says enough
		return fmt.Errorf("%s %s: %w", method, path, refusedError(cmp.Or(fault.Message, resp.Status)))
	}
	if answer == nil {
		return nil
	}
	return reply.Decode(answer)
}

func (m *machine) putAll(ctx context.Context, calls ...put) error {
	for _, call := range calls {
		if err := m.request(ctx, http.MethodPut, call.path, call.body, nil); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) setState(ctx context.Context, state string) error {
	return m.request(ctx, http.MethodPatch, "/vm", object{"state": state}, nil)
}

func refused(err error) bool { return errors.As(err, new(refusedError)) }
