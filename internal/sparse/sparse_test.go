package sparse

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newFile returns an open file with the content that fill writes.
func newFile(t *testing.T, fill func(Writer) error) *os.File {
	f, err := os.Create(filepath.Join(t.TempDir(), "file"))
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	must(t, WriteFile(f, fill))
	return f
}

// large is a multiple of any file system's block, and of a huge page of tmpfs.
const large = 2 << 20

func TestZerosBecomeHolesHoweverTheContentIsCut(t *testing.T) {
	data, hole := bytes.Repeat([]byte{1}, large), make([]byte, large)
	for name, test := range map[string]struct {
		content []byte
		want    []Extent
	}{
		"no zeros":     {data, nil},
		"nothing":      {nil, nil},
		"only zeros":   {hole, []Extent{{large, 0}}},
		"zeros first":  {slices.Concat(hole, data), []Extent{{large, large}}},
		"zeros last":   {slices.Concat(data, hole, []byte{0}), []Extent{{0, large}, {2*large + 1, 0}}},
		"zeros within": {slices.Concat(data, hole, []byte{1}), []Extent{{0, large}, {2 * large, 1}}},
	} {
		for _, pieceSize := range []int{1000, blockSize, 3*large + 1} {
			f := newFile(t, func(w Writer) (err error) {
				w = SkipZeros(w)
				for piece := range slices.Chunk(test.content, pieceSize) {
					_, writeErr := w.Write(piece)
					err = errors.Join(err, writeErr)
				}
				return err
			})
			if got := Extents(f); !slices.Equal(got, test.want) {
				t.Errorf("%s in pieces of %d: the extents are %v, want %v", name, pieceSize, got, test.want)
			}
			if got, _ := io.ReadAll(f); !bytes.Equal(got, test.content) {
				t.Errorf("%s in pieces of %d: the content changed", name, pieceSize)
			}
		}
	}
}

func TestTooManyExtentsLoseOnlyTheirShortestHoles(t *testing.T) {
	list := extentList{shortestHole: 1}
	const far = 1 << 40
	for i := range int64(MaxExtents + 1) {
		list.add(Extent{Offset: 2 * i * blockSize, Length: blockSize})
	}
	list.add(Extent{Offset: far})
	want := []Extent{{0, (2*MaxExtents + 1) * blockSize}, {far, 0}}
	if !slices.Equal(list.extents, want) {
		t.Errorf("got %d extents, want %v", len(list.extents), want)
	}
}

func TestAFileThatShrankIsAnError(t *testing.T) {
	err := CopyExtents(FillHoles(io.Discard), bytes.NewReader(make([]byte, 10)), []Extent{{5, 10}})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
