package lent_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/engine/lent/lenttest"
	"github.com/ramet-vm/ramet/internal/folder"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// do sends requests, and returns the answer to the last.
func do(t *testing.T, f *lent.Folder, requests ...folder.Request) (last folder.Answer) {
	t.Helper()
	for _, req := range requests {
		must(t, f.Exchange(t.Context(),
			func(_ context.Context, send lent.SendFunc) error { return send(req) },
			func(_ context.Context, next lent.NextFunc) (err error) {
				last, err = next()
				return err
			}))
	}
	return last
}

func TestAFolderIsListedDigestedAndRead(t *testing.T) {
	dir := t.TempDir()
	content := slices.Concat(make([]byte, 1<<20), []byte("middle"), make([]byte, 1<<20))
	const name = "not\xffutf8"
	must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	must(t, os.Symlink("/etc", filepath.Join(dir, "link")))
	f := lenttest.Lend(t, dir)

	listings, err := f.List(t.Context(), []string{"", "gone"})
	must(t, err)
	if e := listings[0].Entries; len(e) != 2 || e[0].Target != "/etc" || e[1].Name != name || e[1].Mode != 0o600 {
		t.Errorf("got the entries %+v", e)
	}
	if !errors.Is(listings[1].Err, fs.ErrNotExist) {
		t.Errorf("a missing folder gives %v", listings[1].Err)
	}
	digests, err := f.Digests(t.Context(), []string{name})
	must(t, err)
	if digests[0].Sum != sha256.Sum256(content) {
		t.Error("the digest is wrong")
	}
	must(t, f.Read(t.Context(), []string{name, name, name}, func(i int, c *lent.Content) error {
		if i == 0 {
			piece, err := c.NextPiece()
			if piece.Offset != 1<<20 || len(piece.Data) != 4096 {
				t.Errorf("the first piece has %d bytes at %d, so zeros were sent", len(piece.Data), piece.Offset)
			}
			return err
		}
		got, err := io.ReadAll(c)
		if !bytes.Equal(got, content) {
			t.Errorf("read %d has other bytes", i)
		}
		return err
	}))
}

func TestACallThatStopsEarlyLeavesTheFolderUsable(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "a"), bytes.Repeat([]byte("a"), 1<<20), 0o600))
	f := lenttest.Lend(t, dir)
	err := f.Read(t.Context(), slices.Repeat([]string{"a"}, 100), func(int, *lent.Content) error { return io.ErrShortWrite })
	if !errors.Is(err, io.ErrShortWrite) {
		t.Fatalf("got %v", err)
	}
	listings, err := f.List(t.Context(), []string{""})
	if err != nil || len(listings[0].Entries) != 1 {
		t.Errorf("got %+v, %v", listings, err)
	}
}

func TestACallFailsWhenTheClientGoes(t *testing.T) {
	f := lenttest.Client{Dir: t.TempDir(), Before: func(folder.Request) bool { return false }}.Lend(t)
	if _, err := f.List(t.Context(), []string{""}); !errors.Is(err, lent.ErrGone) {
		t.Errorf("got %v", err)
	}
}

func TestALenderStaysInItsFolder(t *testing.T) {
	outside := t.TempDir()
	dir := filepath.Join(outside, "lent")
	must(t, os.MkdirAll(filepath.Join(dir, "real"), 0o700))
	must(t, os.WriteFile(filepath.Join(outside, "file"), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "real/file"), nil, 0o600))
	must(t, os.Symlink("..", filepath.Join(dir, "out")))
	must(t, os.Symlink("real", filepath.Join(dir, "in")))
	f := lenttest.Client{Dir: dir, Writable: true}.Lend(t)
	for _, path := range []string{"../file", outside + "/file", "out/file", "in/file", "real/../../file"} {
		for _, op := range []folder.Op{folder.OpDigest, folder.OpRead, folder.OpStage} {
			if do(t, f, folder.Request{Op: op, Path: path}).Failure == "" {
				t.Errorf("%s %s succeeded", op, path)
			}
		}
	}
	if do(t, f, folder.Request{Op: folder.OpList, Path: "out"}).Failure == "" {
		t.Error("a link was listed")
	}
	if do(t, lenttest.Lend(t, dir), folder.Request{Op: folder.OpMkdir, Path: "new"}).Failure == "" {
		t.Error("a folder that was lent for reading was changed")
	}
}

func TestAChangeNeedsItsCondition(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "a"), []byte("mine"), 0o600))
	f := lenttest.Client{Dir: dir, Writable: true}.Lend(t)
	stamp := do(t, f, folder.Request{Op: folder.OpList}).Entries[0].Stamp
	stage := folder.Request{Op: folder.OpStage, Path: "a"}
	for _, req := range []folder.Request{
		{Op: folder.OpWrite},
		{Op: folder.OpSymlink, Target: "b", Stamp: "other"},
		{Op: folder.OpRemove, Stamp: stamp, Digest: "other"},
	} {
		req.Path = "a"
		if answer := do(t, f, stage, req); answer.Reason != folder.Changed {
			t.Errorf("%+v gives %+v", req, answer)
		}
	}
	written := do(t, f, stage, folder.Request{Op: folder.OpWrite, Path: "a", Stamp: stamp, Size: 7, Mode: 0o4755})
	entries := do(t, f, folder.Request{Op: folder.OpList}).Entries
	if len(entries) != 1 || entries[0].Size != 7 || entries[0].Mode != 0o755 || entries[0].Stamp != written.Stamp {
		t.Errorf("the write gives %+v, and leaves %+v", written, entries)
	}
}
