package cli

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const uiHelp = `It prints a link that signs you in once, and opens that link in a browser if
there is a display. The page starts at the list of branches, or at the graph of
REF. With --json it prints an object with the keys url and expires_at.`

func (a *app) uiCommand() *cobra.Command {
	var noOpen bool
	cmd := &cobra.Command{
		Use:   "ui [REF]",
		Short: "Open the web page, signed in",
		Long:  uiHelp,
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			var start ramet.Ref
			if len(args) > 0 {
				target, err := client.Resolve(ctx, args[0])
				if err != nil {
					return err
				}
				start = target.Commit
				if target.Branch != nil {
					start = target.Branch
				}
			}
			link, err := client.PageLink(ctx, start)
			if err != nil {
				return err
			}
			if err := a.report(link, link.URL+"\n"); err != nil {
				return err
			}
			if noOpen || a.json {
				return nil
			}
			if !openBrowser(link.URL) {
				a.note("Open that link in a browser. It works once, within 5 minutes.")
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the link, as --json does")
	return cmd
}

// openBrowser starts a browser that outlives this program, and reports whether it could.
func openBrowser(link string) bool {
	if os.Getenv("DISPLAY") == "" && os.Getenv("WAYLAND_DISPLAY") == "" {
		return false
	}
	opener := exec.CommandContext(context.Background(), "xdg-open", link)
	opener.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return opener.Start() == nil
}
