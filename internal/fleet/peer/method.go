package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/ramet-vm/ramet/api"
)

// Method names a call between hosts, whose request In and reply Out travel as JSON. Hosts of
// different releases may call each other, so In and Out may gain fields, but never lose or change any.
type Method[In, Out any] string

func (m Method[In, Out]) path() string { return "/peer/" + string(m) }

// Call calls the method on another host. If that host refuses, Call returns its *api.Error. If it
// does not answer, the error has the code api.CodeUnavailable.
func (m Method[In, Out]) Call(ctx context.Context, n *Net, to api.Host, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+to.Address+m.path(), bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	resp, err := n.transport.RoundTrip(req)
	if err != nil {
		return out, unreachable(ctx, to, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return out, refusal(ctx, to, resp)
	}
	if err := json.NewDecoder(resp.Body).Decode(&out); err != nil {
		return out, unreachable(ctx, to, err)
	}
	return out, nil
}

// refusal returns the error that a reply with a failing status carries.
func refusal(ctx context.Context, from api.Host, resp *http.Response) error {
	var e api.Error
	if json.NewDecoder(resp.Body).Decode(&e) != nil || e.Code == "" {
		return unreachable(ctx, from, errors.New(resp.Status))
	}
	return &e
}

// Serve registers answer as the method's handler on mux. explain turns an error into the *api.Error
// that the caller gets.
func (m Method[In, Out]) Serve(
	mux *http.ServeMux, explain func(error) *api.Error, answer func(context.Context, In) (Out, error),
) {
	mux.HandleFunc("POST "+m.path(), func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out any
		err := json.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			out, err = answer(r.Context(), in)
		}
		if err != nil {
			// Every error has the same status, since Call reads the code from the body.
			w.WriteHeader(http.StatusConflict)
			out = explain(err)
		}
		// If the reply cannot be written, the caller has left and there is nobody to tell.
		_ = json.NewEncoder(w).Encode(out)
	})
}
