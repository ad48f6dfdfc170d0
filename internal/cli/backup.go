package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/daemon"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const backupHelp = `A backup is the operator's copy of every org, and has each commit that was
reported before it began. It copies damage too, so check a backup before you
drop an older one. "ramet restore-backup" restores it.

A backup is encrypted, and names the master key that opens it without holding
that key. While the key's only copy is in the home, this command asks where to
save it, or without a terminal fails with key_not_saved. Run "ramet save-key"
once, and again after each "ramet rotate-key".

A slow reader holds up nothing. The host needs free space for a copy of the
catalog, and on a file system without hard links for a copy of the pages too. A
fleet refuses this command, since its state is in Postgres and S3.

A FILE of "-" is standard output. Any other file is replaced only once the new
one is whole, and --json then prints an object with the keys file, bytes and
key, which is the master key's fingerprint.`

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a copy of the home as a tar file, while machines run",
		Long:  backupHelp,
		Example: `  ramet save-key /mnt/usb/ramet.key
  ramet backup home.tar
  ramet backup - | ssh other 'cat >home.tar'`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			err := a.backUp(ctx, client, args[0])
			if api.CodeOf(err) != api.CodeKeyNotSaved || a.json || !isTerminal(a.stdin) || !isTerminal(a.stderr) {
				return err
			}
			if err := a.askToSaveKey(err); err != nil {
				return err
			}
			return a.backUp(ctx, client, args[0])
		}),
	}
}

func (a *app) backUp(ctx context.Context, client *ramet.Client, path string) error {
	if path != "-" && daemon.IsKeyFile(path) {
		return invalid("%s holds a master key", path).WithHint("Name another file for the backup.")
	}
	var key string
	size, err := a.download(ctx, path, func(ctx context.Context) (io.ReadCloser, error) {
		backup, err := client.Backup(ctx)
		if err != nil {
			return nil, err
		}
		var whole io.Reader
		if key, whole, err = daemon.PeekNeededKey(backup); err != nil {
			_ = backup.Close()
			return nil, err
		}
		return struct {
			io.Reader
			io.Closer
		}{whole, backup}, nil
	})
	if err != nil || path == "-" {
		return err
	}
	// A daemon that has run since before an upgrade still puts the key in the backup, and names none.
	text := fmt.Sprintf("Wrote %s to %s.%s\n", formatSize(size), escape(path),
		textIf(key != "", " It needs the master key "+escape(key)+"."))
	return a.report(map[string]any{"file": path, "bytes": size, "key": key}, text)
}

const restoreBackupHelp = `RAMET_HOME must be a new folder, or one that holds no home yet. A backup that is
cut short, or that the key does not open, restores nothing. A FILE of "-" is
standard input.

The key from --key becomes the home's master.key. To keep the key outside the
home, name its file in RAMET_MASTER_KEY_FILE instead. A backup that holds its
key, as those of the first release do, needs neither.

The home is then as after a crash: branches are hibernated where they were last
saved. No daemon is started. Once one runs, webhooks, published ports and API
keys work as in the original.

With --json it prints an object with the keys home and key_file.`

func (a *app) restoreBackupCommand() *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use:   "restore-backup FILE",
		Short: "Make a new home from a backup and its master key",
		Long:  restoreBackupHelp,
		Example: `  export RAMET_HOME=$PWD/restored
  ramet restore-backup home.tar --key /mnt/usb/ramet.key
  ramet check --read-data`,
		Args: operandsInUsage,
		RunE: func(cmd *cobra.Command, args []string) error {
			if keyFile == "-" && args[0] == "-" {
				return invalid("the backup and its key cannot both be standard input").WithHint("Name a file for one of them.")
			}
			cfg, err := daemonConfig(daemon.Config{})
			if err != nil {
				return err
			}
			backup, err := a.openInput(args[0], "ramet backup")
			if err != nil {
				return err
			}
			defer backup.Close()
			restored, err := daemon.RestoreBackup(cmd.Context(), cfg, backup, keyPath(keyFile))
			if err != nil {
				return err
			}
			text := fmt.Sprintf("Restored %s, whose master key is in %s. `ramet check --read-data` verifies its data.\n",
				escape(restored.Home), escape(restored.KeyFile))
			return a.report(restored, text)
		},
	}
	cmd.Flags().Func("key", "the `FILE` with the backup's master key, or - for standard input", into(&keyFile, parseText))
	return cmd
}
