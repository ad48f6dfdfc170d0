package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) e2bCommand() *cobra.Command {
	env := subcommand("env", "Print the variables that point E2B's SDKs at this daemon", func(ctx context.Context, c *ramet.Client, _ []string) error {
		stop := a.showTasks(ctx, c)
		variables, err := c.E2BEnv(ctx)
		if stop(); err != nil {
			return err
		}
		var lines strings.Builder
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			fmt.Fprintf(&lines, "export %s='%s'\n", name, strings.ReplaceAll(variables[name], "'", `'\''`))
		}
		return a.report(variables, lines.String())
	})
	env.Example = `  eval "$(ramet e2b env)"`
	return group("e2b", "Serve programs that were written for E2B", env)
}
