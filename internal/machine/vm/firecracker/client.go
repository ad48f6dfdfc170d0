package firecracker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/vm"
)

const (
	// apiSocket is the name of Firecracker's HTTP socket in its working folder.
	apiSocket = "api"
	// maxReplyBytes bounds how much of a reply is read.
	maxReplyBytes = 64 << 10
)

// object is a JSON object.
type object = map[string]any

// put is one PUT request.
type put struct {
	path string
	body object
}

// dialAPI connects to the API socket. Firecracker gives no sign when it starts to listen, so
// dialAPI tries until it succeeds.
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

// backOff sleeps for an eighth of the time since start, and for a second at most. A fast host thus
// loses little time between tries, and a slow host spends little CPU on them. It returns an error
// if the VMM or ctx ends first.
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

// request makes one call to the API, and decodes the reply into answer. body and answer may be nil.
func (m *machine) request(ctx context.Context, method, path string, body object, answer any) error {
	var content []byte
	if body != nil {
		// The body holds only plain values, which always encode.
		content, _ = json.Marshal(body)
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
	reply := json.NewDecoder(io.LimitReader(resp.Body, maxReplyBytes))
	if resp.StatusCode >= http.StatusMultipleChoices {
		var fault struct {
			Message string `json:"fault_message"`
		}
		// If the message cannot be decoded, the status takes its place.
		_ = reply.Decode(&fault)
		return fmt.Errorf("%s %s: %w", method, path, vm.RefusedError(cmp.Or(fault.Message, resp.Status)))
	}
	if answer == nil {
		return nil
	}
	return reply.Decode(answer)
}

// putAll makes the requests in order, and stops at the first that fails.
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
