package cli

import (
	"context"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/internal/frontend/mcp"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const mcpHelp = `The first call that needs a machine spawns one, unless --branch names one. That
is the current branch, which the tools use unless they are given another. The
flags of "ramet spawn" apply to the machines that the server spawns. Without
--network, --allow or --deny, those get the strictest rules of the branches
that you gave. With --image desktop, the first machine has a screen.

The tools reach only the branches that the server made or that --branch gave it,
and the commits in their history. --all-branches opens the whole org.

When the server ends, it hibernates the branches that it made, and kills no
command that is running. The next server reaches those branches only if both
have the same --session. A session's branches are named mcp/NAME/...

An MCP client's settings for it look like this:

    {"mcpServers": {"ramet": {"command": "ramet",
                              "args": ["mcp", "--session", "work"]}}}`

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
	cmd.Flags().Func("branch", "give the model this `BRANCH`; it starts on the first (repeatable)", intoList(&cfg.Branches))
	cmd.Flags().BoolVar(&cfg.AllBranches, "all-branches", false, "let the model read, change and release every branch of the org")
	cmd.Flags().Func("session", "keep the server's branches in reach across restarts, under this `NAME`",
		into(&cfg.Session, parseName))
	cmd.Flags().Func("image", "spawn from this `IMAGE`: a tag, a stored image or an OCI reference",
		into(&cfg.Spawn.Image, parseName))
	shapeFlags(cmd, &cfg.Spawn.Shape)
	labelFlag(cmd, &cfg.Spawn.Labels)
	envFlag(cmd, &cfg.Spawn.Env)
	egressFlags(cmd, &cfg.Spawn.Network)
	policyFlags(cmd, &cfg.Spawn.Policies)
	return cmd
}
