package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const gcHelp = `A living branch or a tag keeps a commit, its ancestors and their output, and the
dry runs and races that started from them. A volume keeps its last versions.
Collection frees everything else, while machines run on.

The daemon also collects by itself, every RAMET_GC_INTERVAL, and then spares the
branches that were released within the last interval. This command spares
nothing. It waits for a check or a "ramet usage" that is under way.

With --json it prints the collection.`

func (a *app) gcCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "gc",
		Short: "Free released branches, and the commits that retention does not keep, for good",
		Long:  gcHelp,
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			collected, err := client.GC(ctx)
			if err != nil {
				return err
			}
			text := fmt.Sprintf("Collected %s and %s%s, and freed %s.\n",
				formatCount(collected.Branches, "branch", "branches"),
				formatCount(collected.Commits, "commit", "commits"),
				textIf(collected.Expired > 0, ", expired "+formatCount(collected.Expired, "commit", "commits")),
				formatSize(collected.FreedBytes))
			return a.report(collected, text)
		}),
	}
}

const checkHelp = `It checks the rows and the page trees of one org, and that every page and every
frame of output is there, while machines run on. For the operator it checks the
catalog's file too. It exits with 1 if it finds any damage. What to do then
depends on what is damaged:

- For a commit, restore a commit that is not named. Then release the branches
  that have the damaged one, or let it expire. Until then, collection may refuse
  to run.
- For output, put the .log file back from a backup. Or export the branch, import
  it and release the original.
- For the catalog's file, export the branches that still open, and restore a
  backup.
- For a stored image, pull or load it again. A damaged copy of the default image
  is dropped, and the next spawn stores it again.
- For a volume, fork a commit that has it attached and is not named, or attach
  a version that is not named. Then run "ramet volume rm", and make the volume
  again with "ramet volume save --force".
- For a branch's settings, fork the branch and release it. The fork has no
  variables and no network.
- For a pack with no commit named, run "ramet gc", which rewrites the pack.

With --json it prints the inspection.`

func (a *app) checkCommand() *cobra.Command {
	var readData bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Look for damage, and name the commits that it affects",
		Long:  checkHelp,
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			inspection, err := client.Check(ctx, readData)
			if err != nil {
				return err
			}
			if err := a.report(inspection, a.formatInspection(inspection, readData)); err != nil {
				return err
			}
			if len(inspection.Damage) > 0 {
				return exitCode(exitFailed)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&readData, "read-data", false, "read every byte, and not only the structure")
	return cmd
}

func (a *app) formatInspection(inspection api.Inspection, readData bool) string {
	commits := formatCount(inspection.Commits, "commit", "commits")
	checked := "the structure of " + commits
	if readData {
		checked = commits + " and " + formatSize(inspection.ReadBytes)
	}
	if len(inspection.Damage) == 0 {
		return "Checked " + checked + ", and found no damage.\n"
	}
	var text strings.Builder
	for _, damage := range inspection.Damage {
		text.WriteString(a.style.bad.Render(escape(damage.Detail)) + "\n")
		for _, id := range damage.Commits {
			text.WriteString("  commit " + escape(id) + "\n")
		}
		for _, image := range damage.Images {
			text.WriteString("  image " + escape(image) + "\n")
		}
		for _, version := range damage.Volumes {
			text.WriteString("  volume " + escape(version) + "\n")
		}
	}
	faults := formatCount(len(inspection.Damage), "fault", "faults")
	fmt.Fprintf(&text, "Checked %s, and found %s. Other commits can still be forked.\n", checked, faults)
	return text.String()
}

const rotateKeyHelp = `It puts the new key at the top of the key file, and seals each org's data key
with it, while machines run on. The older lines are then needed only for earlier
backups, so delete them once those are gone. If the file is in the home, the
next backup needs "ramet save-key" first.

If the daemon cannot write the file, add a first line from "openssl rand -hex
32" yourself, and restart the daemon. A fleet refuses this command, since each
host has its own copy of the file.

With --json it prints an object with the keys key_file, older_keys and
needs_saving.`

func (a *app) rotateKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate-key",
		Short: "Make a new master key, without rewriting any page",
		Long:  rotateKeyHelp,
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			rotation, err := client.RotateKey(ctx)
			if err != nil {
				return err
			}
			text := fmt.Sprintf("The new key is the first line of %s. Only earlier backups need the others.\n", escape(rotation.KeyFile))
			text += textIf(rotation.NeedsSaving, "Run `ramet save-key FILE` now: backups are refused until the new key is saved.\n")
			return a.report(rotation, text)
		}),
	}
}
