package relay

import (
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/internal/textfile"
)

// UnmarshalBody is json.Unmarshal for a request's body, which may be a file as an editor saved it.
func UnmarshalBody(body []byte, value any) error {
	text := textfile.Decode(body)
	// json.Unmarshal would silently turn invalid bytes into other characters.
	if !utf8.Valid(text) {
		return errors.New("the JSON is not UTF-8: save or send it as UTF-8")
	}
	return json.Unmarshal(text, value)
}
