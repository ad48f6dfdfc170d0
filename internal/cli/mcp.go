package cli

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/internal/frontend/mcp"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) mcpCommand() *cobra.Command {
	cfg := mcp.Config{Version: version()}
	cmd := subcommand("mcp", "Give a model machines, as an MCP server on standard input and output", func(ctx context.Context, c *ramet.Client, _ []string) error {
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return mcp.Serve(ctx, c, cfg)
	})
	cmd.Long = cmd.Short + `.
The flags are for the machines that it spawns. When it ends, it hibernates the
branches that it made.`
	cmd.Flags().Func("branch", "work on this `BRANCH`, and not on a new one", into(&cfg.Branch, parseName))
	cmd.Flags().Func("image", "spawn from this `IMAGE`: a tag, a stored image or an OCI reference", into(&cfg.Spawn.Image, parseName))
	shapeFlags(cmd, &cfg.Spawn.Shape)
	cmd.Flags().Func("label", "set a label, as `K=V` (repeatable)", intoPairs(&cfg.Spawn.Labels))
	envFlag(cmd, &cfg.Spawn.Env)
	egressFlags(cmd, &cfg.Spawn.Network)
	limitFlags(cmd, &cfg.Spawn.Policies)
	return cmd
}
