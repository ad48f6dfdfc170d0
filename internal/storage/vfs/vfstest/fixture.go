package vfstest

import (
	"flag"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

var addFixtures = flag.Bool("add-fixtures", false, "write the stored-format fixtures that do not exist yet")

// Fixture returns a file system with a copy of the files under dir, which are in a format that a
// release wrote. If dir does not exist and the tests run with -add-fixtures, Fixture first calls
// write to make those files. Nothing ever rewrites a fixture, since users have files like it.
func Fixture(t *testing.T, dir string, write func(fsys *FS)) *FS {
	t.Helper()
	if _, err := os.Stat(dir); err != nil && *addFixtures {
		made, files := New(), fstest.MapFS{}
		write(made)
		for path, data := range made.Files() {
			files[strings.TrimPrefix(path, "/")] = &fstest.MapFile{Data: data}
		}
		if err := os.CopyFS(dir, files); err != nil {
			t.Fatal(err)
		}
	}
	fsys, stored := New(), os.DirFS(dir)
	err := fs.WalkDir(stored, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(stored, path)
		fsys.Put("/"+path, data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return fsys
}
