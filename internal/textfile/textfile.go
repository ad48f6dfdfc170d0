// Package textfile reads text as editors and shells save it: in UTF-8, with or without a byte-order
// mark, or in UTF-16 with one. It is for text that Ramet parses, and never for bytes that it passes on.
package textfile

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// NewReader returns r's text in UTF-8, without a byte-order mark. Line ends stay as they are, and so do
// bytes that are not valid UTF-8. A broken character of UTF-16 becomes U+FFFD.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, decoder())
}

// Decode returns saved text as NewReader gives it.
func Decode(saved []byte) []byte {
	// None of the decoders fails, whatever the bytes are.
	text, _, _ := transform.Bytes(decoder(), saved)
	return text
}

// Read returns a file's text, as NewReader gives it.
func Read(path string) ([]byte, error) {
	saved, err := os.ReadFile(path)
	return Decode(saved), err
}
