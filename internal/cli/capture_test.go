package cli

import (
	"io"
	"strings"
	"testing"
)

func TestCapture(t *testing.T) {
	for _, c := range []struct {
		name string
		// room is how much of the limit is left when the text is written.
		room              int
		text, kept        string
		truncated, binary bool
	}{
		{"text", 9, "é😀", "é😀", false, false},
		{"bytes", 9, "a\xffb", "a\xffb", false, true},
		{"output that ends inside a character", 9, "a\xc3", "a\xc3", false, true},
		{"exactly the limit", 4, "😀", "😀", false, false},
		{"one byte more", 4, "😀a", "😀", true, false},
		{"a cut after one byte of a character", 2, "a😀", "a", true, false},
		{"a cut after three", 4, "a😀", "a", true, false},
		{"a cut after a byte that starts none", 2, "a\xffb", "a\xff", true, true},
	} {
		filler := strings.Repeat("x", captureLimit-c.room)
		var got capture
		for _, part := range []string{filler, c.text, ""} {
			if n, err := io.WriteString(&got, part); n != len(part) || err != nil {
				t.Fatalf("%s: wrote %d of %d bytes: %v", c.name, n, len(part), err)
			}
		}
		text, binary := got.contents()
		if text != filler+c.kept || got.truncated != c.truncated || (string(binary) == text) != c.binary {
			t.Errorf("%s: kept %q and %d bytes as binary, truncated %v", c.name, text[len(filler):], len(binary), got.truncated)
		}
	}
}
