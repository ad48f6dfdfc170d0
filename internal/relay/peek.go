package relay

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/ramet-vm/ramet/internal/textfile"
)

// Peek decodes the JSON at the start of a request's body, reading at most limit bytes, and leaves
// the whole body for the request's handler to read. If the JSON is malformed, the value may be zero
// or incomplete.
func Peek[T any](r *http.Request, limit int64) (value T) {
	var seen bytes.Buffer
	// It is for the handler to report a malformed body.
	_ = json.NewDecoder(textfile.NewReader(io.TeeReader(io.LimitReader(r.Body, limit), &seen))).Decode(&value)
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&seen, r.Body), r.Body}
	return value
}
