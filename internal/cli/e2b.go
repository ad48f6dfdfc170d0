package cli

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/internal/plaintext"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const e2bEnvHelp = `It sets E2B_API_URL, E2B_SANDBOX_URL and E2B_API_KEY. It also builds and boots
the template "base", which the first time takes longer than E2B's SDKs wait.

On a daemon without --e2b, the operator's first use of this command opens a port
on the loopback. Later daemons of the same home listen there too, so the
variables stay good. E2B's SDKs start no daemon, so after "ramet stop" run any
ramet command first.

For the holder of a key, E2B_API_KEY is that key in E2B's form. For the operator
it is the org's key named e2b, which is made once. Unlike other keys, its secret
is stored, encrypted.

With --json it prints an object of the variables.`

func (a *app) e2bCommand() *cobra.Command {
	return parentCommand(&cobra.Command{Use: "e2b", Short: "Serve programs that were written for E2B"}, a.e2bEnvCommand())
}

func (a *app) e2bEnvCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "env",
		Short:   "Print the variables that point E2B's SDKs at this daemon",
		Long:    e2bEnvHelp,
		Example: `  eval "$(ramet e2b env)"`,
		Args:    operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			stopShowing := a.showTasks(ctx, client)
			variables, err := client.E2BEnv(ctx)
			stopShowing()
			if err != nil {
				return err
			}
			if err := refuseExposedE2B(variables["E2B_API_URL"]); err != nil {
				return err
			}
			var script strings.Builder
			for _, key := range slices.Sorted(maps.Keys(variables)) {
				fmt.Fprintf(&script, "export %s='%s'\n", key, strings.ReplaceAll(variables[key], "'", `'\''`))
			}
			return a.report(variables, script.String())
		}),
	}
}

// refuseExposedE2B applies the rule for plain HTTP on behalf of E2B's SDKs, which send their key to any URL.
func refuseExposedE2B(apiURL string) error {
	parsed, err := url.Parse(apiURL)
	if err != nil || !plaintext.Exposes(parsed) {
		return err
	}
	if allowed, err := plaintext.AllowedByEnv(); allowed || err != nil {
		return err
	}
	return plaintext.Refusal("E2B's SDKs would send their key to "+parsed.Host+" in the clear",
		"Start the daemon with --tls.")
}
