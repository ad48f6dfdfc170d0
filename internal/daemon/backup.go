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
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// backup writes a tar file of the home, as a crash at one instant would leave it. It first takes a
// snapshot made of hard links, so that a slow reader of the tar file holds up no other work. The
// file never has the master key. docs/internals/formats.md lists what it has.
func (d *Daemon) backup(ctx context.Context, w io.Writer) error {
	if d.fleet != nil {
		return api.Errorf(api.CodeInvalidRequest, "a fleet's state is in Postgres and S3").
			WithHint("Back those up, as docs/guides/fleet.md describes, or use `ramet export`.")
	}
	home := d.cfg.Home
	snapshot, err := os.MkdirTemp(home, scratchPattern)
	if err != nil {
		return err
	}
	// If this removal fails, the next start removes the folder.
	defer func() { _ = os.RemoveAll(snapshot) }()
	catalogCopy := filepath.Join(snapshot, catalogName)
	if err := os.WriteFile(catalogCopy, nil, 0o600); err != nil {
		return err
	}
	release, err := d.engine.Orgs.Snapshot(ctx, catalogCopy, func(folder string) error {
		return linkTree(folder, filepath.Join(snapshot, orgsName, filepath.Base(folder)))
	})
	if err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	defer release()
	key, err := d.cfg.keyOfBackup(ctx, catalogCopy)
	if err != nil {
		return err
	}
	if err := writeBackup(tar.NewWriter(w), home, snapshot, key); err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	return nil
}

// writeBackup writes a snapshot to the tar file. The catalog comes after the pages, so a file that was
// cut short unpacks to a home that the daemon refuses, and never to one whose commits lack pages.
func writeBackup(out *tar.Writer, home, snapshot string, key seal.Key) error {
	if err := addNeededKey(out, key); err != nil {
		return err
	}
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
	if err := addToTar(out, formatName, filepath.Join(home, formatName)); err != nil {
		return err
	}
	return out.Close()
}

// linkTree copies the folder from to the path to, using hard links. It leaves out temporary files.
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
		// The file system has no hard links, or the file is on another file system than the snapshot.
		return copyFile(path, target)
	})
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return writeNewFile(to, source)
}

func writeNewFile(path string, source io.Reader) error {
	target, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// addToTar adds the file or folder at path under a name. Of a file that is still growing, it adds the
// bytes that exist when it is opened.
func addToTar(out *tar.Writer, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return out.WriteHeader(&tar.Header{Name: name + "/", Mode: 0o700, ModTime: info.ModTime()})
	}
	header := &tar.Header{Name: name, Mode: 0o600, Size: info.Size(), ModTime: info.ModTime()}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(out, file, info.Size())
	return err
}
