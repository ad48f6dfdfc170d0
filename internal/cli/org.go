package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const orgHelp = `An org is a tenant, with its own branches, tags, images, secrets, rules,
webhooks and data key. Every daemon has an org named default. Only the operator,
who is whoever can open the daemon's Unix socket, manages orgs and keys. The
operator acts in another org by setting RAMET_ORG.

create and set take these settings. A new org has no limit but a default rate,
and "none" or 0 lifts a limit.

- --vcpu and --memory limit the sums over running and suspended machines. Past
  them, a spawn, fork, wake or resize fails with quota_exceeded. A lower quota
  stops no machine.
- --storage limits pages, images and output, as they are stored. Past it,
  commands, writes and wakes fail with quota_exceeded, and machines are
  hibernated. Their commits are still written, so use can pass the quota.
  Reading history, release and gc still work.
- --rate limits the requests from all of the org's keys, with bursts of twice as
  many. Past it, requests get rate_limited, which the SDKs wait out.
- --keep-ended releases the org's E2B sandboxes that long after their kill or
  timeout. By default they stay.
- --trusted lets the org's own rules open the host's addresses, link-local
  addresses and private ranges. The default org is trusted at first. For an org
  that is not trusted, image pulls obey its egress rules, and ports are
  published only on the host's loopback.
- --reach opens some of those closed addresses to an org that is not trusted.
  Each command that gives it replaces the whole list.

With --json, create, set and show print the org.`

func (a *app) orgCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "org",
		Short: "Make tenants, and set their quotas",
		Long:  orgHelp,
		Example: `  ramet org create acme --vcpu 32 --memory 64G --storage 200G
  ramet org set acme --reach 10.1.2.3:443`,
	}
	return parentCommand(cmd,
		a.orgCreateCommand(),
		a.orgSetCommand(),
		a.orgShowCommand(),
		listCommand(a, listing[api.Org]{
			short:  "List the orgs",
			long:   "With --json it prints a list of orgs.",
			fetch:  (*ramet.Client).ListOrgs,
			header: []string{"ORG", "VCPU", "MEMORY", "STORAGE", "TRUSTED"},
			row: func(org api.Org) []string {
				vcpu, memory, storage := formatQuotas(org)
				return []string{org.ID, vcpu, memory, storage, strconv.FormatBool(org.Trusted)}
			},
		}),
		a.orgRemoveCommand(),
	)
}

const orgSettingsHelp = `"ramet org --help" describes the settings.`

func (a *app) orgCreateCommand() *cobra.Command {
	var settings api.OrgSettings
	cmd := &cobra.Command{
		Use:     "create ORG",
		Aliases: []string{"add"},
		Short:   "Make an org",
		Long:    orgSettingsHelp,
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.reportOrg(client.CreateOrg(ctx, args[0], settings))
		}),
	}
	orgFlags(cmd, &settings)
	return cmd
}

func (a *app) orgSetCommand() *cobra.Command {
	var settings api.OrgSettings
	cmd := &cobra.Command{
		Use:   "set ORG",
		Short: "Change an org's quotas or trust",
		Long:  orgSettingsHelp,
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			if settings == (api.OrgSettings{}) {
				return invalid("nothing is to be set").WithHint("Run `ramet org set --help`.")
			}
			return a.reportOrg(client.UpdateOrg(ctx, args[0], settings))
		}),
	}
	orgFlags(cmd, &settings)
	return cmd
}

func (a *app) orgShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show [ORG]",
		Short: "Show an org's quotas and how much of them it uses",
		Long:  "Without ORG it shows your own org, which any key may do.",
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			if len(args) == 0 {
				return a.reportOrg(client.GetOwnOrg(ctx))
			}
			return a.reportOrg(client.GetOrg(ctx, args[0]))
		}),
	}
}

const orgRemoveHelp = `The org's data key is destroyed too. If its files cannot be erased, the org
stays closed and its name stays taken, until you run this again or the daemon
finishes the job.`

func (a *app) orgRemoveCommand() *cobra.Command {
	var force bool
	remove := func(client *ramet.Client, ctx context.Context, org ramet.Ref) error {
		return client.RemoveOrg(ctx, org, force)
	}
	cmd := a.removeCommand("ORG", "Destroy orgs, with all that they store", orgRemoveHelp, remove)
	cmd.Flags().BoolVar(&force, "force", false, "destroy an org even if it has branches, tags or volumes")
	return cmd
}

// orgFlags adds the flags for an org's settings. A setting stays nil unless its flag is given.
func orgFlags(cmd *cobra.Command, settings *api.OrgSettings) {
	parseCountOrNone := orNone(parseCount(api.CodeInvalidRequest))
	flags := cmd.Flags()
	flags.Func("vcpu", "limit the org's resident machines to `N` vCPUs in all, or none",
		into(&settings.VCPU, parseCountOrNone))
	flags.Func("memory", "limit the org's resident machines to this `SIZE` of memory in all, or none",
		into(&settings.MemoryBytes, orNone(parseSize)))
	flags.Func("storage", "limit all that the org stores to this `SIZE`, or none",
		into(&settings.StoredBytes, orNone(parseSize)))
	flags.Func("rate", "let the org's keys make `N` requests a second",
		into(&settings.RequestsPerSecond, parseCountOrNone))
	flags.Func("keep-ended", "release E2B sandboxes this `DURATION` after their kill or timeout, or none for never",
		into(&settings.KeepEndedMS, orNone(parseMillis)))
	flags.BoolFunc("trusted", "let the org's own rules open closed addresses; --trusted=false undoes that", func(text string) error {
		trusted, err := strconv.ParseBool(text)
		settings.Trusted = &trusted
		return err
	})
	flags.Func("reach", "open the closed addresses of this `RULE` to the org, or none (repeatable)", func(text string) error {
		if settings.Reach == nil {
			settings.Reach = &[]string{}
		}
		if strings.TrimSpace(text) == "none" {
			return nil
		}
		return intoList(settings.Reach)(text)
	})
}

// orNone extends the parser of a quota with the words that lift it. Those give a pointer to zero.
func orNone[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(s string) (*T, error) {
		if isOneOf(s, "none", "unlimited", "0") {
			return new(T), nil
		}
		value, err := parse(s)
		return &value, err
	}
}

// reportOrg prints an org, unless err is not nil.
func (a *app) reportOrg(org api.Org, err error) error {
	if err != nil {
		return err
	}
	vcpu, memory, storage := formatQuotas(org)
	rate := "any"
	if org.Quotas.RequestsPerSecond > 0 {
		rate = strconv.Itoa(org.Quotas.RequestsPerSecond) + " a second"
	}
	return a.report(org, a.style.fields(
		"org", org.ID,
		"vcpu", vcpu,
		"memory", memory,
		"storage", storage,
		"rate", rate,
		"trusted", strconv.FormatBool(org.Trusted),
		"reach", strings.Join(org.Reach, " "),
		"keeps ended", textIf(org.KeepEndedMS > 0, "for "+formatMillis(float64(org.KeepEndedMS))),
	))
}

func formatQuotas(org api.Org) (vcpu, memory, storage string) {
	vcpu = formatQuota(org.Used.VCPU, org.Quotas.VCPU, strconv.Itoa)
	memory = formatQuota(org.Used.MemoryBytes, org.Quotas.MemoryBytes, formatSize)
	storage = formatQuota(org.Used.StoredBytes, org.Quotas.StoredBytes, formatSize)
	return vcpu, memory, storage
}

// formatQuota returns "3 of 8", or only "3" if the quota is zero, which means that there is none.
func formatQuota[T int | int64](used, quota T, format func(T) string) string {
	if quota == 0 {
		return format(used)
	}
	return format(used) + " of " + format(quota)
}
