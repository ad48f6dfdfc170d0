package relay

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
)

// Peek returns as much of a request's JSON as it can read, and leaves the body whole for its handler.
func Peek[T any](r *http.Request, limit int64) (value T) {
	var seen bytes.Buffer
	_ = json.NewDecoder(io.TeeReader(io.LimitReader(r.Body, limit), &seen)).Decode(&value) // the handler says what is wrong
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&seen, r.Body), r.Body}
	return value
}
