package cli

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/daemon"
)

const saveKeyHelp = `No backup opens without the master key, so "ramet backup" refuses to run until
the key has a copy outside the home. Keep the copy off this host, and apart from
the backups. A key that is kept outside the home needs no saving.

Only you can read the new file. An earlier copy of this home's key is brought up
to date and keeps its older keys, so that one file opens every backup. Any other
file that has content is refused, and so is a file in the home.

A FILE of "-" prints the key, as for a password manager. The key counts as saved
only once --confirm has read it back, from a file or from "-".

It works on RAMET_HOME, and needs no daemon. Unless it prints the key, --json
prints an object with the keys file and key, which is the key's fingerprint.`

func (a *app) saveKeyCommand() *cobra.Command {
	var confirm bool
	cmd := &cobra.Command{
		Use:   "save-key FILE",
		Short: "Copy the master key out of the home, so that backups can be restored",
		Long:  saveKeyHelp,
		Example: `  ramet save-key /mnt/usb/ramet.key
  ramet save-key - | pass insert -m ramet
  pass ramet | ramet save-key --confirm -`,
		Args: operandsInUsage,
		RunE: func(_ *cobra.Command, args []string) error {
			cfg, err := daemonConfig(daemon.Config{})
			if err != nil {
				return err
			}
			var saved daemon.SavedKey
			switch path := args[0]; {
			case confirm:
				saved, err = daemon.ConfirmKey(cfg, keyPath(path))
			case path == "-":
				return a.printKey(cfg)
			default:
				saved, err = daemon.SaveKey(cfg, path)
			}
			if err != nil {
				return err
			}
			return a.report(saved, formatSavedKey(saved)+"\n")
		},
	}
	cmd.Flags().BoolVar(&confirm, "confirm", false, "write no copy, but check that FILE has the key, and count it as saved")
	return cmd
}

// keyPath returns the path from which to read a key, for an argument in which "-" is standard input.
func keyPath(argument string) string {
	if argument == "-" {
		return "/dev/stdin"
	}
	return argument
}

func (a *app) printKey(cfg daemon.Config) error {
	if err := daemon.PrintKey(cfg, a.stdout); err != nil {
		return err
	}
	a.note("Once you have stored the key, pipe your copy to `ramet save-key --confirm -`.")
	return nil
}

func formatSavedKey(saved daemon.SavedKey) string {
	return fmt.Sprintf("The master key %s is saved. Keep that copy off this host, and apart from the backups.", saved.Key)
}

// askToSaveKey has the user at the terminal save the master key. It returns refusal if they decline.
func (a *app) askToSaveKey(refusal error) error {
	cfg, err := daemonConfig(daemon.Config{})
	if err != nil {
		return err
	}
	a.note("A backup opens only with the master key, and does not hold it. That key has no copy outside the home yet.")
	for answers := bufio.NewScanner(a.stdin); ; {
		_, _ = fmt.Fprint(a.stderr, "Save the key to which file? It is best on another device. Enter cancels: ")
		if !answers.Scan() || strings.TrimSpace(answers.Text()) == "" {
			return refusal
		}
		saved, err := daemon.SaveKey(cfg, expandTilde(strings.TrimSpace(answers.Text())))
		if err == nil {
			a.note("%s", formatSavedKey(saved))
			return nil
		}
		if api.CodeOf(err) != api.CodeInvalidRequest {
			return err
		}
		a.printError(err)
	}
}

// expandTilde does for a typed path what a shell does for an argument.
func expandTilde(path string) string {
	rest, found := strings.CutPrefix(path, "~/")
	if home, err := os.UserHomeDir(); found && err == nil {
		return filepath.Join(home, rest)
	}
	return path
}
