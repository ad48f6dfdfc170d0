package cli

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) uiCommand() *cobra.Command {
	var noOpen bool
	cmd := subcommand("ui [REF]", "Open the web page, signed in", func(ctx context.Context, c *ramet.Client, args []string) error {
		var ref ramet.Ref
		if len(args) > 0 {
			at, err := c.Resolve(ctx, args[0])
			if ref = at.Commit; err != nil {
				return err
			}
			if at.Branch != nil {
				ref = at.Branch
			}
		}
		link, err := c.PageLink(ctx, ref)
		if err != nil {
			return err
		}
		if err := a.report(link, link.URL+"\n"); err != nil || noOpen || a.json {
			return err
		}
		if !openBrowser(link.URL) {
			a.note("Open that link in a browser. It works once, within 5 minutes.")
		}
		return nil
	})
	cmd.Long = cmd.Short + `: at the fleet, or at the graph of REF. It prints
a link that works once, and opens that in a browser where there is a display.`
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the link, as --json does")
	return cmd
}

// openBrowser reports whether it started one, which outlives this program.
func openBrowser(link string) bool {
	if os.Getenv("DISPLAY") == "" && os.Getenv("WAYLAND_DISPLAY") == "" {
		return false
	}
	cmd := exec.CommandContext(context.Background(), "xdg-open", link)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start() == nil
}
