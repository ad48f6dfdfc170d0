package sparsetar

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/internal/sparse"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The sample is a sparse file whose name needs a PAX record of its own.
var (
	sampleName    = strings.Repeat("é", 100)
	sampleContent = strings.Repeat("\x00", 4096) + strings.Repeat("data", 1024) + strings.Repeat("\x00", 8192) + "end"
	sampleExtents = []sparse.Extent{{Offset: 4096, Length: 4096}, {Offset: 16384, Length: 3}}
)

func sampleHeader(name string, size int) *tar.Header {
	return &tar.Header{Name: name, Mode: 0o644, Size: int64(size), ModTime: time.Unix(1e9, 0), Format: tar.FormatPAX}
}

func writeSample(w sparse.Writer) error {
	return sparse.CopyExtents(w, strings.NewReader(sampleContent), sampleExtents)
}

// sampleArchive has the sample and a file that is only a hole, between plain files.
func sampleArchive(t *testing.T) (archive []byte, files map[string]string) {
	var buf bytes.Buffer
	w := NewWriter(&buf)
	addPlain := func(name string) {
		must(t, w.WriteHeader(sampleHeader(name, len(name))))
		_, err := io.WriteString(w, name)
		must(t, err)
	}
	addPlain("first")
	must(t, w.WriteSparse(sampleHeader(sampleName, len(sampleContent)), sampleExtents, writeSample))
	must(t, w.WriteSparse(sampleHeader("hole", 5), []sparse.Extent{{Offset: 5}}, func(w sparse.Writer) error { return w.Skip(5) }))
	addPlain("last")
	must(t, w.Close())
	return buf.Bytes(), map[string]string{"first": "first", sampleName: sampleContent, "hole": "\x00\x00\x00\x00\x00", "last": "last"}
}

// readAll returns the content of an archive's files by their names.
func readAll(archive []byte) (map[string]string, error) {
	files := map[string]string{}
	r := NewReader(bytes.NewReader(archive))
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		var content strings.Builder
		if err := r.CopyContent(sparse.FillHoles(&content)); err != nil {
			return nil, err
		}
		files[header.Name] = content.String()
	}
}

func TestGNUTarAndTheReaderReadWhatIsWritten(t *testing.T) {
	archive, want := sampleArchive(t)
	dir := t.TempDir()
	extract := exec.CommandContext(t.Context(), "tar", "-xC", dir)
	extract.Stdin = bytes.NewReader(archive)
	if out, err := extract.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	read, err := readAll(archive)
	must(t, err)
	for name, content := range want {
		if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != content {
			t.Errorf("GNU tar made %d bytes of %s", len(got), name)
		}
		if read[name] != content {
			t.Errorf("the Reader made %d bytes of %s", len(read[name]), name)
		}
	}
}

func TestEachFormatOfGNUTarIsRead(t *testing.T) {
	dir := t.TempDir()
	f, err := os.Create(filepath.Join(dir, "file"))
	must(t, err)
	must(t, errors.Join(sparse.WriteFile(f, writeSample), f.Close(), os.WriteFile(filepath.Join(dir, "last"), []byte("last"), 0o644)))
	for _, format := range []string{"-H gnu", "-H pax --sparse-version=0.0", "-H pax --sparse-version=0.1", "-H pax --sparse-version=1.0"} {
		archive, err := exec.CommandContext(t.Context(), "tar", append(strings.Fields(format), "-cSC", dir, "file", "last")...).Output()
		must(t, err)
		if got, err := readAll(archive); err != nil || got["file"] != sampleContent || got["last"] != "last" {
			t.Errorf("%s: got %d bytes and %q: %v", format, len(got["file"]), got["last"], err)
		}
	}
}

func TestASparseFileThatIsCutShortIsAnError(t *testing.T) {
	archive, _ := sampleArchive(t)
	end := bytes.Index(archive, []byte("end"))
	for _, length := range []int{end - 100, end, end + 3, end + 4} {
		if _, err := readAll(archive[:length]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: %v", length, err)
		}
	}
}

// A guest chooses both the extents and the content.
func TestExtentsThatDoNotFitTheContentAreRefused(t *testing.T) {
	size := int64(len(sampleContent))
	for name, test := range map[string]struct {
		size    int64
		extents []sparse.Extent
	}{
		"out of order":       {size, []sparse.Extent{sampleExtents[1], sampleExtents[0]}},
		"a negative length":  {size, []sparse.Extent{{Offset: 1, Length: -1}, {Length: size}}},
		"beyond the end":     {size, []sparse.Extent{{Offset: 1, Length: 1<<63 - 1}}},
		"data in a hole":     {size, sampleExtents[1:]},
		"too much content":   {size - 1, []sparse.Extent{{Length: size - 1}}},
		"too little content": {size + 1, []sparse.Extent{{Length: size + 1}}},
	} {
		err := NewWriter(io.Discard).WriteSparse(sampleHeader("file", int(test.size)), test.extents, writeSample)
		if !errors.Is(err, ErrExtents) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
