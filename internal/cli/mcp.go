package cli

import (
	"context"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/internal/frontend/mcp"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const mcpHelp = `The first tool call spawns a machine, unless --branch names one. That is the
current branch, which the tools use unless they are given another. The other
flags are those of "ramet spawn", and apply to the machines that the server
spawns. With --image desktop, the first machine has a screen.

When the server ends, it hibernates the branches that it made, and kills no
command that is running. Its tools reach all of the org's branches, so give a
model that you do not trust an org of its own.

An MCP client's settings for it look like this:

    {"mcpServers": {"ramet": {"command": "ramet", "args": ["mcp"]}}}`

func (a *app) mcpCommand() *cobra.Command {
	cfg := mcp.Config{Version: version()}
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Give a model machines, as an MCP server on standard input and output",
		Long:  mcpHelp,
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			ctx, stop := signal.NotifyContext(ctx, stopSignals()...)
			defer stop()
			return mcp.Serve(ctx, client, cfg)
		}),
	}
	cmd.Flags().Func("branch", "work on this `BRANCH`, and not on a new one", into(&cfg.Branch, parseName))
	cmd.Flags().Func("image", "spawn from this `IMAGE`: a tag, a stored image or an OCI reference",
		into(&cfg.Spawn.Image, parseName))
	shapeFlags(cmd, &cfg.Spawn.Shape)
	labelFlag(cmd, &cfg.Spawn.Labels)
	envFlag(cmd, &cfg.Spawn.Env)
	egressFlags(cmd, &cfg.Spawn.Network)
	policyFlags(cmd, &cfg.Spawn.Policies)
	return cmd
}
