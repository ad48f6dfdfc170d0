package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/quantity"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const setHelp = `It does not wake the branch. spawn, fork and restore take the same flags.

With --idle, the branch hibernates once it has gone that long without use, and
the next use wakes it. Use is a running command, a file transfer, or bytes on a
forwarded or published port. Programs that a command left in the background do
not count, and a shell that nobody is attached to counts only while it prints.

With --expire, the branch is released that long after the flag was given,
whatever it is doing. If no daemon is running then, the next one releases it.

A branch keeps every commit unless it has --keep-last or --keep-for. --keep-last
N keeps its last N steps, its head, and the commits that BRANCH~1 to
BRANCH~(N-1) name. Sleeps and checkpoints do not count, and a rollback counts as
one step. With both flags, a commit that either wants is kept.

The next collection expires the other commits. Their memory and disk are freed,
and their place in the log and their output stay. A fork, restore, tag or export
of an expired commit fails with commit_expired. These commits never expire:

- A head, a tagged commit, or the commit that a running command may be rolled
  back to.
- A commit that any living branch keeps.
- An ancestor of a tag, unless the branch that made it has retention.

Forks and restores inherit all of these settings except --expire. With --json it
prints the branch.`

func (a *app) setCommand() *cobra.Command {
	var policies api.Policies
	cmd := &cobra.Command{
		Use:   "set BRANCH",
		Short: "Change when a branch sleeps or expires, and what it keeps",
		Long:  setHelp,
		Example: `  ramet set dev --idle never --expire 1h
  ramet set dev --keep-last 20 --keep-for 2d`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			if policies == (api.Policies{}) {
				return invalid("nothing is to be set").WithHint("Give --idle, --expire, --keep-last or --keep-for.")
			}
			return a.reportQuietly(client.Update(ctx, args[0], policies))
		}),
	}
	policyFlags(cmd, &policies)
	return cmd
}

// policyFlags adds the flags for a branch's idle time, expiry and retention. In api.Policies, nil
// leaves a policy as it is and zero turns it off.
func policyFlags(cmd *cobra.Command, policies *api.Policies) {
	flags := cmd.Flags()
	flags.Func("idle", "hibernate the branch after this `DURATION` without use, or never",
		into(&policies.IdleMS, parseMillisOrNever))
	flags.Func("expire", "release the branch after this `DURATION` from now, or never",
		into(&policies.ExpireMS, parseMillisOrNever))
	flags.Func("keep-last", "keep the machines of only the last `N` steps, or off",
		into(&policies.KeepLast, orKeepAll(parseStepCount)))
	flags.Func("keep-for", "keep the machines of commits for only this `DURATION`, or off",
		into(&policies.KeepMS, orKeepAll(parseMillis)))
}

// parseMillisOrNever is parseMillis for a policy that can be turned off.
func parseMillisOrNever(s string) (*int64, error) {
	if quantity.Never(s) {
		return new(int64(0)), nil
	}
	millis, err := parseMillis(s)
	return &millis, err
}

// orKeepAll extends the parser of a retention with the words that turn retention off. It does not
// accept 0 for that: a user would read 0 as keeping nothing, and to the API it means keeping all.
func orKeepAll(parse func(string) (int64, error)) func(string) (*int64, error) {
	return func(s string) (*int64, error) {
		if isOneOf(s, "off", "all", "forever") {
			return new(int64(0)), nil
		}
		amount, err := parse(s)
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			return nil, refusal.WithHint("Write an amount, as in --keep-last 20 or --keep-for 2d, or off to keep every commit.")
		}
		return &amount, err
	}
}

func parseStepCount(s string) (int64, error) {
	steps, err := parseCount(api.CodeInvalidRequest)(s)
	return int64(steps), err
}

// formatRetention says which commits a branch keeps, or returns "" if it keeps all.
func formatRetention(branch api.Branch) string {
	var kept []string
	if branch.KeepLast > 0 {
		kept = append(kept, "its last "+formatCount(int(branch.KeepLast), "step", "steps"))
	}
	if branch.KeepMS > 0 {
		kept = append(kept, "the commits of the last "+formatMillis(float64(branch.KeepMS)))
	}
	return strings.Join(kept, ", and ")
}
