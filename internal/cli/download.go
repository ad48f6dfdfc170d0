package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// outputFileHelp ends the help of each command that uses downloadAndReport.
const outputFileHelp = `A FILE of "-" is standard output. Any other file is replaced only once the new
one is whole, and --json then prints an object with the keys file and bytes.`

// openFunc asks the daemon for something to download.
type openFunc func(context.Context) (io.ReadCloser, error)

// downloadAndReport is download for a command whose result is the file.
func (a *app) downloadAndReport(ctx context.Context, path string, open openFunc) error {
	size, err := a.download(ctx, path, open)
	if err != nil || path == "-" {
		return err
	}
	text := fmt.Sprintf("Wrote %s to %s.\n", formatSize(size), escape(path))
	return a.report(map[string]any{"file": path, "bytes": size}, text)
}

// download writes what open returns to path, or to standard output if path is "-", and returns its
// size. It calls open only once it has somewhere to write, since open may have effects of its own.
func (a *app) download(ctx context.Context, path string, open openFunc) (int64, error) {
	if path == "-" {
		if isTerminal(a.stdout) {
			return 0, invalid("standard output is a terminal").WithHint("Name a file, or add a pipe.")
		}
		return copyDownload(ctx, a.stdout, open)
	}
	size, err := downloadToFile(ctx, path, open)
	if errors.Is(err, syscall.ENOSPC) {
		return 0, api.Errorf(api.CodeDiskFull, "cannot write %s: %v", path, syscall.ENOSPC).
			WithHint("Name a file on another disk.")
	}
	return size, err
}

// downloadToFile replaces the file at path, but only once the new one is whole and synced.
func downloadToFile(ctx context.Context, path string, open openFunc) (int64, error) {
	// A signal cancels the download and does not kill the process, so the partial file is removed.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return 0, invalid("%s is not a plain file", path).WithHint("Name a file, or - for standard output.")
	}
	folder := filepath.Dir(path)
	partial, err := os.CreateTemp(folder, ".ramet-")
	if err != nil {
		return 0, invalid("cannot write %s: %v", path, errors.Unwrap(err)).
			WithHint("Name a file in a folder that you can write.")
	}
	// After a success, the file is already closed and renamed, and both of these do nothing.
	defer func() { _ = os.Remove(partial.Name()) }()
	defer partial.Close()

	size, err := copyDownload(ctx, partial, open)
	if err != nil {
		return 0, err
	}
	if err := partial.Sync(); err != nil {
		return 0, err
	}
	if err := partial.Close(); err != nil {
		return 0, err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return 0, err
	}
	return size, vfs.OS{}.SyncDir(folder)
}

func copyDownload(ctx context.Context, to io.Writer, open openFunc) (int64, error) {
	from, err := open(ctx)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	size, err := io.Copy(to, from)
	if failure, ok := errors.AsType[*api.Error](err); ok {
		return size, failure.WithHint("Try again. If stored data is damaged, `ramet check --read-data` says so.")
	}
	return size, err
}
