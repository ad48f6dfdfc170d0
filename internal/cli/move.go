package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := subcommand("export REF FILE", "Write a commit, its ancestors and their output to one unencrypted file", func(ctx context.Context, c *ramet.Client, args []string) error {
		return a.save(ctx, args[1], func(ctx context.Context) (io.ReadCloser, error) { return c.ExportHistory(ctx, args[0]) })
	})
	cmd.Example = "  ramet export dev dev.ramet\n  ramet export dev - | ssh other ramet import -"
	return cmd
}

func (a *app) backupCommand() *cobra.Command {
	cmd := subcommand("backup FILE", "Write a copy of the home as a tar file, while machines run", func(ctx context.Context, c *ramet.Client, args []string) error {
		return a.save(ctx, args[0], c.Backup)
	})
	cmd.Long = cmd.Short + ".\nIt holds the master key, unless that is kept outside the home."
	cmd.Example = "  ramet backup home.tar\n  mkdir -m 700 restored && tar -xf home.tar -C restored"
	return cmd
}

func (a *app) importCommand() *cobra.Command {
	var name string
	cmd := subcommand("import FILE", "Make a hibernated branch from an exported file", func(ctx context.Context, c *ramet.Client, args []string) error {
		const hint = "Name a file from `ramet export`, or pipe one to -."
		from := a.stdin
		if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
			return invalid("%s is a folder", args[0]).WithHint(hint)
		} else if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return invalid("%v", err).WithHint(hint)
			}
			defer file.Close()
			from = file
		} else if isTerminal(from) {
			return invalid("standard input is a terminal").WithHint(hint)
		}
		branch, err := c.ImportHistory(ctx, from, name)
		if err != nil {
			return err
		}
		if branch.Name == "" {
			a.note("The branch has no name: it had none, or that one is taken.")
		}
		return a.report(branch, branch.ID+"\n")
	})
	cmd.Flags().Func("name", "give it a `NAME` (default the one that it had, if that is free)", into(&name, parseName))
	return cmd
}

// save is download for a command whose result is the file.
func (a *app) save(ctx context.Context, path string, open func(context.Context) (io.ReadCloser, error)) error {
	size, err := a.download(ctx, path, open)
	if err != nil || path == "-" {
		return err
	}
	return a.report(map[string]any{"file": path, "bytes": size}, "Wrote "+formatSize(size)+" to "+escape(path)+".\n")
}

// download writes to standard output, or replaces a file once it is whole and
// synced. It calls open only when it has somewhere to write.
func (a *app) download(ctx context.Context, path string, open func(context.Context) (io.ReadCloser, error)) (int64, error) {
	if path == "-" {
		if isTerminal(a.stdout) {
			return 0, invalid("standard output is a terminal").WithHint("Name a file, or add a pipe.")
		}
		return fetch(ctx, a.stdout, open)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM) // so that no part is left
	defer stop()
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return 0, invalid("%s is not a plain file", path).WithHint("Name a file, or - for standard output.")
	}
	part, err := os.CreateTemp(filepath.Dir(path), ".ramet-")
	if err != nil {
		return 0, invalid("cannot write %s: %v", path, errors.Unwrap(err)).WithHint("Name a file in a folder that you can write.")
	}
	defer func() { _ = os.Remove(part.Name()) }() // it is gone if all went well
	size, err := fetch(ctx, part, open)
	if err = cmp.Or(err, part.Sync(), part.Close()); err == nil {
		err = os.Rename(part.Name(), path)
	}
	if err == nil {
		err = vfs.OS{}.SyncDir(filepath.Dir(path))
	}
	if errors.Is(err, syscall.ENOSPC) {
		return 0, api.Errorf(api.CodeDiskFull, "cannot write %s: %v", path, syscall.ENOSPC).WithHint("Name a file on another disk.")
	}
	return size, err
}

func fetch(ctx context.Context, to io.Writer, open func(context.Context) (io.ReadCloser, error)) (int64, error) {
	from, err := open(ctx)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	size, err := io.Copy(to, from)
	if e, ok := errors.AsType[*api.Error](err); ok {
		err = e.WithHint("Try again. If stored data is damaged, `ramet check --read-data` says so.")
	}
	return size, err
}
