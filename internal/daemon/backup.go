package daemon

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// backup writes a tar file of the home, as it would be after a crash at one instant.
// It first makes a snapshot of hard links, so that nothing waits for a slow reader.
func (d *Daemon) backup(ctx context.Context, w io.Writer) error {
	if d.fleet != nil {
		return api.Errorf(api.CodeInvalidRequest, "a fleet's state is in Postgres and S3").WithHint("Back those up, as docs/fleet.md describes, or use `ramet export`.")
	}
	home := d.cfg.Home
	snapshot, err := os.MkdirTemp(home, scratchName)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(snapshot) }() // or the next start does
	rows := filepath.Join(snapshot, catalogName)
	if err := os.WriteFile(rows, nil, 0o600); err != nil {
		return err
	}
	release, err := d.engine.Snapshot(ctx, rows, func(folder string) error {
		return linkTree(folder, filepath.Join(snapshot, orgsName, filepath.Base(folder)))
	})
	if err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	defer release()
	if err := writeBackup(tar.NewWriter(w), home, snapshot); err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	return nil
}

// writeBackup puts the catalog after the pages, so that a part of the file makes no home.
func writeBackup(out *tar.Writer, home, snapshot string) error {
	orgs := filepath.Join(snapshot, orgsName)
	err := filepath.WalkDir(orgs, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == orgs {
			return err
		}
		return addToTar(out, strings.TrimPrefix(path, snapshot+"/"), path)
	})
	if err != nil {
		return err
	}
	if err := addToTar(out, catalogName, filepath.Join(snapshot, catalogName)); err != nil {
		return err
	}
	key := filepath.Join(home, keyName)
	if info, err := os.Lstat(key); err == nil && info.Mode().IsRegular() { // a link leads to one that is kept outside
		if err := addToTar(out, keyName, key); err != nil {
			return err
		}
	}
	if err := addToTar(out, formatName, filepath.Join(home, formatName)); err != nil {
		return err
	}
	return out.Close()
}

// linkTree gives each file below from a second name below to.
func linkTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		target := to + strings.TrimPrefix(path, from)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(target, 0o700)
		case strings.HasSuffix(path, vfs.TempSuffix):
			return nil
		}
		if os.Link(path, target) == nil {
			return nil
		}
		return copyFile(path, target) // for a file system without hard links, or another one below the home
	})
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// removeScratch removes what a crash during a backup or a move left in a home.
func removeScratch(home string) {
	left, _ := fs.Glob(os.DirFS(home), scratchName) // fails only for a malformed pattern
	for _, name := range left {
		_ = os.RemoveAll(filepath.Join(home, name)) // or the next start does
	}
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
