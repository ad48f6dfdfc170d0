package textfile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRead(t *testing.T) {
	for name, c := range map[string]struct{ saved, want string }{
		"an empty file":        {"", ""},
		"one byte":             {"a", "a"},
		"UTF-8":                {"é\r\n", "é\r\n"},
		"UTF-8 with a mark":    {"\xef\xbb\xbfé\r\n", "é\r\n"},
		"little-endian UTF-16": {"\xff\xfe\xe9\x00\r\x00\n\x00", "é\r\n"},
		"big-endian UTF-16":    {"\xfe\xff\x00\xe9\x00\n", "é\n"},
		"a mark alone":         {"\xff\xfe", ""},
		"UTF-16 cut short":     {"\xff\xfea\x00b", "a\ufffd"},
		"Latin-1":              {"caf\xe9", "caf\xe9"},
		"Latin-1 after a mark": {"\xef\xbb\xbfcaf\xe9", "caf\xe9"},
	} {
		path := filepath.Join(t.TempDir(), "text")
		if err := os.WriteFile(path, []byte(c.saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path); err != nil || string(got) != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
