package cli

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// orNone makes a parser for a quota, which can be lifted.
func orNone[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(s string) (*T, error) {
		if _, err := parseChoice("none", "unlimited", "0")(s); err == nil {
			return new(T), nil
		}
		value, err := parse(s)
		return &value, err
	}
}

func orgFlags(cmd *cobra.Command, s *api.OrgSettings) *cobra.Command {
	count := orNone(parseCount(api.CodeInvalidRequest))
	cmd.Flags().Func("vcpu", "let its resident machines have `N` vCPUs in all, or none for no limit", into(&s.VCPU, count))
	cmd.Flags().Func("memory", "the same for the `SIZE` of their memory", into(&s.MemoryBytes, orNone(parseSize)))
	cmd.Flags().Func("storage", "the same for the `SIZE` of all that it stores", into(&s.StoredBytes, orNone(parseSize)))
	cmd.Flags().Func("rate", "let its keys make `N` requests a second", into(&s.RequestsPerSecond, count))
	cmd.Flags().Func("keep-ended", "release its E2B sandboxes this `DURATION` after their kill or timeout, or none for never", into(&s.KeepEndedMS, orNone(parseMillis)))
	cmd.Flags().BoolFunc("trusted", "let its own rules open the host and private ranges; --trusted=false undoes that", func(text string) error {
		trusted, err := strconv.ParseBool(text)
		s.Trusted = &trusted
		return err
	})
	cmd.Flags().Func("reach", "open just these closed addresses to it, or none (repeatable `RULE`)", func(text string) error {
		if s.Reach = cmp.Or(s.Reach, &[]string{}); strings.TrimSpace(text) == "none" {
			return nil
		}
		return intoList(func() *[]string { return s.Reach })(text)
	})
	return cmd
}

// ofQuota shows how much of a quota is used.
func ofQuota[T int | int64](used, quota T, format func(T) string) string {
	if quota == 0 {
		return format(used)
	}
	return format(used) + " of " + format(quota)
}

func orgRow(o api.Org) []string {
	return []string{
		o.ID, ofQuota(o.Used.VCPU, o.Quotas.VCPU, strconv.Itoa), ofQuota(o.Used.MemoryBytes, o.Quotas.MemoryBytes, formatSize),
		ofQuota(o.Used.StoredBytes, o.Quotas.StoredBytes, formatSize), strconv.FormatBool(o.Trusted),
	}
}

func (a *app) reportOrg(o api.Org, err error) error {
	if err != nil {
		return err
	}
	row, rate := orgRow(o), "any"
	if o.Quotas.RequestsPerSecond > 0 {
		rate = strconv.Itoa(o.Quotas.RequestsPerSecond) + " a second"
	}
	var ended string
	if o.KeepEndedMS > 0 {
		ended = "for " + formatMillis(float64(o.KeepEndedMS))
	}
	return a.report(o, a.style.fields("org", row[0], "vcpu", row[1], "memory", row[2], "storage", row[3], "rate", rate, "trusted", row[4], "reach", strings.Join(o.Reach, " "), "keeps ended", ended))
}

func (a *app) orgCommand() *cobra.Command {
	var settings api.OrgSettings
	var force bool
	remove := a.removeCommand("ORG", "Destroy orgs, with all that they store", func(c *ramet.Client, ctx context.Context, org ramet.Ref) error {
		return c.RemoveOrg(ctx, org, force)
	})
	remove.Flags().BoolVar(&force, "force", false, "even if it has branches or tags")
	return group("org", "Make tenants, and set their quotas",
		orgFlags(subcommand("create ORG", "Make an org", func(ctx context.Context, c *ramet.Client, args []string) error {
			return a.reportOrg(c.CreateOrg(ctx, args[0], settings))
		}, "add"), &settings),
		orgFlags(subcommand("set ORG", "Change an org's quotas or trust", func(ctx context.Context, c *ramet.Client, args []string) error {
			if settings == (api.OrgSettings{}) {
				return invalid("nothing is to be set").WithHint("Run `ramet org set --help`.")
			}
			return a.reportOrg(c.UpdateOrg(ctx, args[0], settings))
		}), &settings),
		subcommand("show [ORG]", "Show an org's quotas and use; without one, your own", func(ctx context.Context, c *ramet.Client, args []string) error {
			if len(args) == 0 {
				return a.reportOrg(c.GetOwnOrg(ctx))
			}
			return a.reportOrg(c.GetOrg(ctx, args[0]))
		}),
		listCommand(a, "List the orgs", (*ramet.Client).ListOrgs, []string{"ORG", "VCPU", "MEMORY", "STORAGE", "TRUSTED"}, orgRow),
		remove,
	)
}

func (a *app) keyCommand() *cobra.Command {
	org := cmp.Or(strings.TrimSpace(os.Getenv("RAMET_ORG")), api.DefaultOrg)
	var req api.KeyRequest
	var readOnly, metrics bool
	create := subcommand("create", "Make a key, and print it once", func(ctx context.Context, c *ramet.Client, _ []string) error {
		switch {
		case readOnly && metrics:
			return invalid("a key is either read-only or for metrics").WithHint("Give one of the two flags.")
		case readOnly:
			req.Access = api.AccessReadOnly
		case metrics:
			req.Access = api.AccessMetrics
		}
		key, err := c.CreateKey(ctx, org, req)
		if err != nil {
			return err
		}
		a.note("Made %s, with %s access, for the org %s. Its secret is not shown again.", key.ID, key.Access, key.Org)
		return a.report(key, key.Secret+"\n")
	}, "add")
	create.Flags().Func("name", "note whose it is, as `TEXT`", into(&req.Name, parseName))
	create.Flags().BoolVar(&readOnly, "read-only", false, "it can look, and not change or wake anything")
	create.Flags().BoolVar(&metrics, "metrics", false, "it can read every org's metrics, and nothing else")
	revoke := a.removeCommand("ID", "Revoke keys, and end their streams", func(c *ramet.Client, ctx context.Context, id ramet.Ref) error { return c.RevokeKey(ctx, org, id) })
	revoke.Aliases = append(revoke.Aliases, "revoke")
	cmd := group("key", "Make and revoke API keys", create, revoke,
		listCommand(a, "List an org's keys", func(c *ramet.Client, ctx context.Context) ([]api.Key, error) { return c.ListKeys(ctx, org) },
			[]string{"ID", "ACCESS", "CREATED", "NAME"}, func(k api.Key) []string { return []string{k.ID, string(k.Access), formatTime(k.CreatedAt), k.Name} }),
	)
	cmd.PersistentFlags().Func("org", "the keys' `ORG` (default RAMET_ORG, or default)", into(&org, parseName))
	return cmd
}
