package cli

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/plaintext"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const keyHelp = `A key belongs to one org, and a client sends it from RAMET_API_KEY. Only the
operator manages keys.`

func (a *app) keyCommand() *cobra.Command {
	// --org sets org after the subcommands are made, so they must read it only when they run.
	org := cmp.Or(strings.TrimSpace(os.Getenv("RAMET_ORG")), api.DefaultOrg)
	cmd := &cobra.Command{
		Use:     "key",
		Short:   "Make and revoke API keys",
		Long:    keyHelp,
		Example: "  ramet key create --org acme --name ci",
	}
	cmd.PersistentFlags().Func("org", "manage the keys of this `ORG` (default RAMET_ORG, or default)", into(&org, parseName))
	return parentCommand(cmd,
		a.keyCreateCommand(&org),
		listCommand(a, listing[api.Key]{
			short:  "List an org's keys",
			long:   "With --json it prints a list of API keys, without their secrets.",
			fetch:  func(client *ramet.Client, ctx context.Context) ([]api.Key, error) { return client.ListKeys(ctx, org) },
			header: []string{"ID", "ACCESS", "CREATED", "NAME"},
			row: func(key api.Key) []string {
				return []string{key.ID, string(key.Access), formatTime(key.CreatedAt), key.Name}
			},
		}),
		a.keyRevokeCommand(&org),
	)
}

const keyCreateHelp = `The daemon stores only the key's SHA-256, so it cannot show the key again. By
default a key can do everything in its org. If the daemon has --listen, the
variables that a client needs go to standard error.

A read-only key can read history, output, events and diffs, and the files of
commits and of running branches. It wakes nothing, but its read of a running
branch can add a checkpoint to that branch's history.

With --json it prints the API key.`

func (a *app) keyCreateCommand(org *string) *cobra.Command {
	var req api.KeyRequest
	var readOnly, metrics bool
	cmd := &cobra.Command{
		Use:     "create",
		Aliases: []string{"add"},
		Short:   "Make a key, and print it once",
		Long:    keyCreateHelp,
		Args:    operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			switch {
			case readOnly && metrics:
				return invalid("a key is either read-only or for metrics").WithHint("Give one of the two flags.")
			case readOnly:
				req.Access = api.AccessReadOnly
			case metrics:
				req.Access = api.AccessMetrics
			}
			// The status is read first, so that its failure cannot lose a key that is shown only once.
			status, err := client.Status(ctx)
			if err != nil {
				return err
			}
			key, err := client.CreateKey(ctx, *org, req)
			if err != nil {
				return err
			}
			a.note("Made %s, with %s access, for the org %s. Its secret is not shown again.", key.ID, key.Access, key.Org)
			if err := a.report(key, key.Secret+"\n"); err != nil {
				return err
			}
			if key.Access != api.AccessMetrics {
				a.noteClientVariables(status)
			}
			return nil
		}),
	}
	cmd.Flags().Func("name", "note whose key it is, as `TEXT`", into(&req.Name, parseName))
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "let the key look, but not change or wake anything")
	cmd.Flags().BoolVar(&metrics, "metrics", false, "let the key read every org's metrics, and nothing else")
	return cmd
}

// noteClientVariables tells the operator what a key's holder must set, if the daemon takes keys at all.
func (a *app) noteClientVariables(status api.Status) {
	if status.URL == "" {
		return
	}
	a.note("A client sets RAMET_API_KEY to the key, and:")
	a.note("  export RAMET_URL='%s'", status.URL)
	if status.CAFile != "" {
		a.note("  export RAMET_CA_FILE='%s'  # on another computer, a copy of that file", status.CAFile)
	}
	if parsed, err := url.Parse(status.URL); err == nil && plaintext.Exposes(parsed) {
		a.note("  export %s=1  # or use the https:// URL of a proxy in front", plaintext.Variable)
	}
}

const keyRevokeHelp = `A key's open calls, streams and tunnels end, and so do its sign-ins to the web
page and its tokens for E2B sandboxes. The SSH keys that only it has added are
removed, and their connections end. Webhooks and published ports belong to the
org, and stay.`

func (a *app) keyRevokeCommand(org *string) *cobra.Command {
	revoke := func(client *ramet.Client, ctx context.Context, id ramet.Ref) error {
		return client.RevokeKey(ctx, *org, id)
	}
	cmd := a.removeCommand("ID", "Revoke keys", keyRevokeHelp, revoke)
	cmd.Aliases = append(cmd.Aliases, "revoke")
	return cmd
}
