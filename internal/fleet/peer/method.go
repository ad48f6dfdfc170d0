package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/ramet-vm/ramet/api"
)

// Method names a call between hosts. Those of two releases may meet, so the fields
// of In and Out are only added to.
type Method[In, Out any] string

func (m Method[In, Out]) path() string { return "/peer/" + string(m) }

// Call fails with the other host's *api.Error, or with one that says that it is unavailable.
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

func refusal(ctx context.Context, from api.Host, resp *http.Response) error {
	var e api.Error
	if json.NewDecoder(resp.Body).Decode(&e) != nil || e.Code == "" {
		return unreachable(ctx, from, errors.New(resp.Status))
	}
	return &e
}

// Serve answers the method on a mux. explain gives each error its code.
func (m Method[In, Out]) Serve(mux *http.ServeMux, explain func(error) *api.Error, answer func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST "+m.path(), func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out any
		err := json.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			out, err = answer(r.Context(), in)
		}
		if err != nil {
			w.WriteHeader(http.StatusConflict)
			out = explain(err)
		}
		_ = json.NewEncoder(w).Encode(out) // the caller may have left
	})
}
