package bundle

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newStore() *store.Store {
	return must(store.Open(vfstest.New(), "/packs", seal.Key{}, store.NewCache(0)))
}

// read collects between batches, so that only the Reader keeps what it has stored.
func read(t interface{ Context() context.Context }, file []byte, into *store.Store) (frames []api.Frame, line []Commit, err error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	if err := r.Frames(func(f api.Frame) error { frames = append(frames, f); return nil }); err != nil {
		return nil, nil, err
	}
	line, err = r.Commits(into, func(Commit) error {
		_, err := into.Collect(t.Context(), func() ([]store.Volume, error) { return nil, nil })
		return err
	})
	return frames, line, err
}

func TestRandomLinesComeBackWhole(t *testing.T) {
	places := []int64{0, 1, 511, 512, 513, 1<<18 - 1, 1 << 18, 1 << 19}
	rapid.Check(t, func(t *rapid.T) {
		from, into := newStore(), newStore()
		var file bytes.Buffer
		out, w := must(NewWriter(&file, Header{})), from.NewWriter()
		var line []Commit
		var c Commit
		for range rapid.IntRange(1, 6).Draw(t, "commits") {
			size := (rapid.SampledFrom(places).Draw(t, "last page") + 1) * store.PageSize
			e := w.Edit(must(w.Grow(baseFor(c.Disk, size), size)))
			for _, at := range rapid.SliceOfN(rapid.SampledFrom(places), 0, 4).Draw(t, "pages") {
				if fill := rapid.ByteRange(0, 3).Draw(t, "fill"); at*store.PageSize < size && fill == 3 {
					check(e.Zero(at, size/store.PageSize-at))
				} else if at*store.PageSize < size {
					check(e.PutRun(at, bytes.Repeat([]byte{fill}, store.PageSize)))
				}
			}
			c.Disk = must(e.Finish())
			c.Link = must(w.WriteAll(c.Link, bytes.Repeat([]byte("x"), rapid.IntRange(0, 9000).Draw(t, "link"))))
			check(w.Sync())
			if rapid.Bool().Draw(t, "an expired one") {
				line = append(line, Commit{})
				line[len(line)-1].Expired = true
			}
			line = append(line, c)
		}
		for _, c := range line {
			check(out.Commit(t.Context(), from, c))
		}
		check(out.End())
		content := func(s *store.Store, c Commit) (text string) {
			for _, at := range places {
				page := make([]byte, 1)
				if at < c.Disk.Pages() {
					check(s.ReadAt(c.Disk, page, at*store.PageSize))
					text += fmt.Sprintf("%x", page)
				}
			}
			return fmt.Sprint(text, c.Expired, c.Disk.Size, sha256.Sum256(must(s.ReadAll(c.Link))))
		}
		_, got, err := read(t, file.Bytes(), into)
		if err != nil || len(got) != len(line) {
			t.Fatalf("got %d commits, %v", len(got), err)
		}
		for i := range line {
			if got, want := content(into, got[i]), content(from, line[i]); got != want {
				t.Fatalf("commit %d is %s, want %s", i, got, want)
			}
		}
	})
}

func sample(t testing.TB) []byte {
	var file bytes.Buffer
	from := newStore()
	out, w := must(NewWriter(&file, Header{Name: "dev"})), from.NewWriter()
	check(out.Frame(api.Frame{ExecID: "ex-1", Stream: api.Stderr, Time: time.Unix(5, 6), Data: []byte("printed")}))
	c := Commit{ID: "1", OutputSeq: 1}
	for _, fill := range []byte{1, 0} {
		c.Disk = must(w.WriteAll(c.Disk, bytes.Repeat([]byte{fill}, 5000)))
		check(w.Sync())
		check(out.Commit(t.Context(), from, c))
	}
	check(out.End())
	return file.Bytes()
}

func TestAFileThatIsCutOrChangedIsRefused(t *testing.T) {
	file, into := sample(t), newStore()
	frames, line, err := read(t, file, into)
	if f := frames[0]; err != nil || len(line) != 2 || fmt.Sprint(f.ExecID, f.Stream, f.Time.UnixNano(), string(f.Data)) != "ex-1stderr5000000006printed" {
		t.Fatalf("got %v, %v, %v", frames, line, err)
	}
	for at := range file {
		changed := bytes.Clone(file)
		changed[at] ^= 0x10
		for how, bad := range map[string][]byte{"cut": file[:at], "changed": changed, "lengthened": append(bytes.Clone(file), file[:at+1]...)} {
			// Some bits of zstd's framing say nothing about the content.
			if _, _, err := read(t, bad, into); !errors.Is(err, ErrMalformed) && !errors.Is(err, seal.ErrNewer) && (err != nil || how != "changed" || !bytes.Equal(records(bad), records(file))) {
				t.Errorf("%s at %d: got %v", how, at, err)
			}
		}
	}
}

func TestAVersionThatNoReleaseWroteIsRefusedByItsHeader(t *testing.T) {
	for _, old := range []uint32{0, 1} {
		file := sample(t)
		le.PutUint32(file[len(magic):], old)
		_, err := NewReader(bytes.NewReader(file))
		if !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), fmt.Sprint("version ", old)) {
			t.Errorf("version %d: got %v", old, err)
		}
	}
}

func records(file []byte) []byte {
	z := must(zstd.NewReader(bytes.NewReader(file[len(magic)+4:]), zstd.WithDecoderConcurrency(1)))
	defer z.Close()
	return must(io.ReadAll(z))
}

// FuzzRead gives its records a good checksum, as a hostile sender would.
func FuzzRead(f *testing.F) {
	seed := records(sample(f))
	f.Add(seed[:len(seed)-5-sha256.Size])
	z := must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)))
	f.Fuzz(func(t *testing.T, body []byte) {
		sum, into := sha256.Sum256(body), newStore()
		file := z.EncodeAll(append(append(bytes.Clone(body), kindEnd, sha256.Size, 0, 0, 0), sum[:]...), le.AppendUint32([]byte(magic), version))
		_, line, err := read(t, file, into)
		if err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
		for _, c := range line {
			for _, v := range c.Volumes() {
				if err := into.Inspect().Volume(t.Context(), v); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}
