package ramet

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/internal/sparse/sparsetar"
)

func TestUploadsAndDownloadsKeepHoles(t *testing.T) {
	const size, little = 16 << 20, 4 << 20
	original := filepath.Join(t.TempDir(), "file")
	var packed, plain bytes.Buffer
	if err := errors.Join(os.WriteFile(original, []byte("data"), 0o644), os.Truncate(original, size), pack(&packed, original, "file")); err != nil {
		t.Fatal(err)
	}
	if packed.Len() > little {
		t.Errorf("an upload has %d bytes", packed.Len())
	}
	// This is what comes from the agent of an old commit.
	content := append([]byte("data"), make([]byte, size-len("data"))...)
	if err := tar.NewWriter(&plain).WriteHeader(&tar.Header{Name: "file", Mode: 0o644, Size: size}); err != nil {
		t.Fatal(err)
	}
	plain.Write(content)

	for name, archive := range map[string]*bytes.Buffer{"holes": &packed, "zeros": &plain} {
		target := filepath.Join(t.TempDir(), "copy")
		var stat syscall.Stat_t
		if err := errors.Join(unpack(sparsetar.NewReader(archive), target, false), syscall.Stat(target, &stat)); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(target); !bytes.Equal(got, content) || stat.Blocks*512 > little {
			t.Errorf("a download of %s has %d bytes in %d blocks", name, len(got), stat.Blocks)
		}
	}
}
