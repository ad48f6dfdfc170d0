package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func formatStored(c api.Commit) string {
	if c.Expired {
		return "expired"
	}
	return formatSize(c.StoredBytes)
}

func formatRetention(b api.Branch) string {
	var kept []string
	if b.KeepLast > 0 {
		kept = append(kept, "its last "+formatCount(int(b.KeepLast), "step", "steps"))
	}
	if b.KeepMS > 0 {
		kept = append(kept, "the commits of the last "+formatMillis(float64(b.KeepMS)))
	}
	return strings.Join(kept, ", and ")
}

func (a *app) gcCommand() *cobra.Command {
	return subcommand("gc", "Free released branches, and the commits that retention does not keep, for good", func(ctx context.Context, c *ramet.Client, _ []string) error {
		got, err := c.GC(ctx)
		if err != nil {
			return err
		}
		var expired string
		if got.Expired > 0 {
			expired = ", expired " + formatCount(got.Expired, "commit", "commits")
		}
		return a.report(got, fmt.Sprintf("Collected %s and %s%s, and freed %s.\n",
			formatCount(got.Branches, "branch", "branches"), formatCount(got.Commits, "commit", "commits"), expired, formatSize(got.FreedBytes)))
	})
}

func (a *app) checkCommand() *cobra.Command {
	var readData bool
	cmd := subcommand("check", "Look for damage, and name the commits that it affects", func(ctx context.Context, c *ramet.Client, _ []string) error {
		found, err := c.Check(ctx, readData)
		if err != nil {
			return err
		}
		var text strings.Builder
		for _, d := range found.Damage {
			text.WriteString(a.style.bad.Render(escape(d.Detail)) + "\n")
			for _, id := range d.Commits {
				text.WriteString("  commit " + escape(id) + "\n")
			}
			for _, name := range d.Images {
				text.WriteString("  image " + escape(name) + "\n")
			}
		}
		checked := "the structure of " + formatCount(found.Commits, "commit", "commits")
		if readData {
			checked = formatCount(found.Commits, "commit", "commits") + " and " + formatSize(found.ReadBytes)
		}
		if len(found.Damage) == 0 {
			return a.report(found, "Checked "+checked+", and found no damage.\n")
		}
		fmt.Fprintf(&text, "Checked %s, and found %s. Other commits can still be forked.\n", checked, formatCount(len(found.Damage), "fault", "faults"))
		if err := a.report(found, text.String()); err != nil {
			return err
		}
		return exitCode(exitFailed)
	})
	cmd.Flags().BoolVar(&readData, "read-data", false, "read every byte, and not only the structure")
	return cmd
}

func (a *app) rotateKeyCommand() *cobra.Command {
	return subcommand("rotate-key", "Make a new master key, without rewriting any page", func(ctx context.Context, c *ramet.Client, _ []string) error {
		done, err := c.RotateKey(ctx)
		if err != nil {
			return err
		}
		return a.report(done, fmt.Sprintf("The new key is the first line of %s. Only earlier backups need the others.\n", escape(done.KeyFile)))
	})
}
