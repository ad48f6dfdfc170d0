package daemon

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/vfs"
)

// backup writes a tar file of the home, as it would be after a crash at one instant.
// The catalog comes after the pages, so that a part of the file makes no home.
func (d *Daemon) backup(ctx context.Context, w io.Writer) error {
	if d.fleet != nil {
		return api.Errorf(api.CodeInvalidRequest, "a fleet's state is in Postgres and S3").WithHint("Back those up, as docs/fleet.md describes, or use `ramet export`.")
	}
	d.backingUp.Lock()
	defer d.backingUp.Unlock()
	home, out := d.cfg.Home, tar.NewWriter(w)
	rows := filepath.Join(home, backupName)
	if err := os.WriteFile(rows, nil, 0o600); err != nil {
		return err
	}
	defer func() { _ = os.Remove(rows) }() // or the next start does
	add := func(path string, _ fs.DirEntry, err error) error {
		if err == nil && !strings.HasSuffix(path, vfs.TempSuffix) {
			err = addToTar(out, strings.TrimPrefix(path, home+"/"), path)
		}
		return err
	}
	err := d.engine.Snapshot(ctx, rows, func(folders []string) (err error) {
		for i := 0; i < len(folders) && err == nil; i++ {
			err = filepath.WalkDir(folders[i], add)
		}
		return err
	})
	if err == nil {
		err = addToTar(out, catalogName, rows)
	}
	key := filepath.Join(home, keyName)
	if info, absent := os.Lstat(key); err == nil && absent == nil && info.Mode().IsRegular() { // a link leads to one that is kept outside
		err = addToTar(out, keyName, key)
	}
	if err == nil {
		err = addToTar(out, formatName, filepath.Join(home, formatName))
	}
	if err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	return out.Close()
}

// addToTar adds as much of a growing file as there is now.
func addToTar(out *tar.Writer, name, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return out.WriteHeader(&tar.Header{Name: name + "/", Mode: 0o700, ModTime: info.ModTime()})
	}
	if err = out.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: info.Size(), ModTime: info.ModTime()}); err == nil {
		_, err = io.CopyN(out, f, info.Size())
	}
	return err
}
