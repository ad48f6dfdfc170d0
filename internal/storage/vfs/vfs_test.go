package vfs_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/vfs"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// The fake is worth only as much as it agrees with the real thing.
func TestContract(t *testing.T) {
	t.Run("OS", func(t *testing.T) { testContract(t, vfs.OS{}, t.TempDir()+"/a/b") })
	t.Run("vfstest", func(t *testing.T) { testContract(t, vfstest.New(), "/a/b") })
}

func testContract(t *testing.T, fsys vfs.FS, dir string) {
	wantNames := func(want ...string) {
		t.Helper()
		if got, err := fsys.List(dir); err != nil || !slices.Equal(got, want) {
			t.Fatalf("List = %q, %v; want %q", got, err, want)
		}
	}
	wantNames()
	wantErr(t, fsys.Mkdir(dir), fs.ErrNotExist)
	wantErr(t, fsys.SyncDir(dir), fs.ErrNotExist)
	wantErr(t, vfs.MkdirAll(fsys, dir), nil)
	wantErr(t, vfs.MkdirAll(fsys, dir), nil)
	wantErr(t, fsys.Mkdir(dir), fs.ErrExist)
	_, err := fsys.Open(dir + "/z")
	wantErr(t, err, fs.ErrNotExist)

	f, err := vfs.CreateWith(fsys, dir+"/z", []byte("head"))
	wantErr(t, err, nil)
	_, err = fsys.Create(dir + "/z")
	wantErr(t, err, fs.ErrExist)
	_, err = f.Write([]byte(" and tail"))
	wantErr(t, errors.Join(err, f.Truncate(8), f.Sync()), nil)

	// An open file outlives the name that it had.
	wantErr(t, vfs.Replace(fsys, dir+"/z", []byte("new")), nil)
	buf := make([]byte, 10)
	n, err := f.ReadAt(buf, 2)
	wantErr(t, err, io.EOF)
	if string(buf[:n]) != "ad and" {
		t.Fatalf("read %q", buf[:n])
	}
	wantErr(t, f.Close(), nil)
	wantErr(t, f.Sync(), fs.ErrClosed)

	wantErr(t, vfs.Replace(fsys, dir+"/y", nil), nil)
	wantNames("y", "z")
	wantErr(t, fsys.Remove(dir), fs.ErrExist) // not empty
	if size, err := vfs.Delete(fsys, dir+"/z"); size != 3 || err != nil {
		t.Fatalf("Delete = %d, %v", size, err)
	}
	wantErr(t, fsys.Remove(dir+"/z"), fs.ErrNotExist)
	wantNames("y")
}

func TestOSKeepsFilesPrivate(t *testing.T) {
	dir := t.TempDir() + "/home"
	wantErr(t, vfs.MkdirAll(vfs.OS{}, dir), nil)
	wantErr(t, vfs.Replace(vfs.OS{}, dir+"/key", nil), nil)
	for _, path := range []string{dir, dir + "/key"} {
		info, err := os.Stat(path)
		wantErr(t, err, nil)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestPowerLossKeepsOnlyWhatWasSynced(t *testing.T) {
	fsys := vfstest.New()
	f, err := vfs.CreateWith(fsys, "/named", []byte("synced"))
	wantErr(t, errors.Join(err, f.Sync()), nil)
	_, err = f.Write([]byte(" and not"))
	wantErr(t, err, nil)
	f, err = fsys.Create("/nameless")
	wantErr(t, errors.Join(err, f.Sync()), nil)
	if files := fsys.PowerLoss(0).Files(); len(files) != 1 || string(files["/named"]) != "synced" {
		t.Fatalf("left %q", files)
	}
}

func TestReplaceLeavesTheOldFileOrTheNew(t *testing.T) {
	vfstest.EachFailure(t, func(t *testing.T, fsys *vfstest.FS) {
		fsys.Put("/d/file", []byte("old"))
		fsys.Put("/d/file"+vfs.TempSuffix, []byte("left by a crash"))
		err := vfs.Replace(fsys, "/d/file", []byte("new"))
		for seed := range uint64(8) {
			if got := string(fsys.PowerLoss(seed).Files()["/d/file"]); got != "new" && (got != "old" || err == nil) {
				t.Fatalf("the file holds %q after Replace returned %v", got, err)
			}
		}
		if n := fsys.OpenFiles(); n != 0 {
			t.Fatalf("%d files are left open", n)
		}
	})
}

func TestMkdirAllIsDurableAfterAFailedTry(t *testing.T) {
	vfstest.EachFailure(t, func(t *testing.T, fsys *vfstest.FS) {
		const dir = "/a/b/c/d"
		for range 2 {
			_ = vfs.MkdirAll(fsys, dir)
		}
		fsys.SetHook(nil)
		wantErr(t, vfs.MkdirAll(fsys, dir), nil)
		wantErr(t, fsys.PowerLoss(0).Mkdir(dir), fs.ErrExist)
	})
}

func TestMkdirAllBelowAFolderThatCannotBeListed(t *testing.T) {
	fsys := vfstest.New()
	fsys.Put("/home/user/file", nil)
	fsys.SetHook(func(op, path string) error {
		if op == "SyncDir" && path == "/home" {
			return fs.ErrPermission
		}
		return nil
	})
	wantErr(t, vfs.MkdirAll(fsys, "/home/user/state/ramet"), nil)
}
