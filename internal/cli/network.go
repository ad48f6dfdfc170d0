package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// egressFlags adds --network, --allow and --deny. *target stays nil unless one of them is given, since
// nil tells the daemon to keep the inherited rules.
func egressFlags(cmd *cobra.Command, target **api.Egress) {
	rules := func() *api.Egress {
		if *target == nil {
			*target = &api.Egress{}
		}
		return *target
	}
	parseEgressMode := parseChoice(api.EgressOpen, api.EgressAllowlist, api.EgressNone)
	flags := cmd.Flags()
	flags.Func("network", "what a machine may reach without a rule: `MODE` is open, allowlist or none",
		func(s string) error { return into(&rules().Mode, parseEgressMode)(s) })
	flags.Func("allow", "allow this `RULE`: a name, *.name, address or range, with an optional :port (repeatable)",
		func(s string) error { return intoList(&rules().Allow)(s) })
	flags.Func("deny", "deny this `RULE`, whatever allows it (repeatable)",
		func(s string) error { return intoList(&rules().Deny)(s) })
}

func formatEgress(rules api.Egress) string {
	parts := []string{string(rules.Mode)}
	if len(rules.Allow) > 0 {
		parts = append(parts, "allow "+strings.Join(rules.Allow, " "))
	}
	if len(rules.Deny) > 0 {
		parts = append(parts, "deny "+strings.Join(rules.Deny, " "))
	}
	return strings.Join(parts, "; ")
}

// egressEdit is the change that the flags of `ramet network` ask for.
type egressEdit struct {
	// add has the rules to add, and the new mode if there is one. It is nil if no flag gave either.
	add    *api.Egress
	remove []string
}

func (e egressEdit) isEmpty() bool { return e.add == nil && len(e.remove) == 0 }

// apply returns the rules after the edit. A rule that is added leaves the other list, if it was there.
func (e egressEdit) apply(rules api.Egress) (api.Egress, error) {
	for _, rule := range e.remove {
		if !slices.Contains(rules.Allow, rule) && !slices.Contains(rules.Deny, rule) {
			return rules, api.Errorf(api.CodeNotFound, "there is no rule %q", rule).
				WithHint("The rules are: %s.", formatEgress(rules))
		}
	}
	add := cmp.Or(e.add, &api.Egress{})
	mentioned := slices.Concat(e.remove, add.Allow, add.Deny)
	isMentioned := func(rule string) bool { return slices.Contains(mentioned, rule) }
	rules.Allow = append(slices.DeleteFunc(rules.Allow, isMentioned), add.Allow...)
	rules.Deny = append(slices.DeleteFunc(rules.Deny, isMentioned), add.Deny...)
	rules.Mode = cmp.Or(add.Mode, rules.Mode)
	return rules, nil
}

// networkResult is what `ramet network` prints.
type networkResult struct {
	api.Egress
	Refused []api.Refusal `json:"refused,omitempty"`
}

const networkHelp = `Without a change, it shows the rules, and for a branch what they lately refused.
A connection must pass both the org's rules and the branch's. The modes are:

    open        everything except what is denied or closed; the default
    allowlist   only what is allowed and not denied
    none        nothing, though forwarded and published ports still work

A rule is a name, *.name for all names below it, an IPv4 address or a CIDR
range, with an optional :port. One flag may give several rules, separated by
commas. This command adds to the existing rules, and changes the mode only with
--network, so --allow by itself closes nothing. A change holds at once, and ends
the open connections that it forbids.

A refused name does not resolve, and a refused connection is reset. A rule for a
name covers the addresses that the machine or its ancestors looked up under that
name, and the name in a TLS hello must pass too. Under open, a guest that knows
an address can get around a denied name, so use allowlist to contain a guest.

These addresses are closed in every mode, unless a rule allows them:

- The host's own addresses need a rule for that one address, or for
  host.ramet.internal, which is the host's loopback.
- Link-local and cloud metadata addresses need a rule for an address or a range
  within them.
- Private ranges need a rule for a name, or for an address or a range within
  them. They are open on the private daemon, and with "ramet serve --private".

For an org that is not trusted, only the operator's "ramet org set --reach"
opens them.

With --json it prints the rules, with a list of refusals under the key refused.`

func (a *app) networkCommand() *cobra.Command {
	var edit egressEdit
	var forOrg bool
	cmd := &cobra.Command{
		Use:   "network [BRANCH]",
		Short: "Show or change the egress rules of a branch or the org",
		Long:  networkHelp,
		Example: `  ramet network dev --network allowlist --allow '*.example.com:443'
  ramet network dev --network open --allow host.ramet.internal:5432
  ramet network --org --deny 10.0.0.0/8`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			forBranch := len(args) == 1
			if forOrg == forBranch {
				return invalid("give either a branch or --org").WithHint("Run `ramet network --help`.")
			}
			if forOrg {
				return a.editOrgEgress(ctx, client, edit)
			}
			return a.editBranchEgress(ctx, client, args[0], edit)
		}),
	}
	egressFlags(cmd, &edit.add)
	cmd.Flags().Func("remove", "remove this `RULE` (repeatable)", intoList(&edit.remove))
	cmd.Flags().BoolVar(&forOrg, "org", false, "use the org's rules, which hold for all branches beside their own")
	return cmd
}

func (a *app) editOrgEgress(ctx context.Context, client *ramet.Client, edit egressEdit) error {
	rules, err := client.GetEgress(ctx)
	if err != nil {
		return err
	}
	if !edit.isEmpty() {
		if rules, err = edit.apply(rules); err != nil {
			return err
		}
		if rules, err = client.SetEgress(ctx, rules); err != nil {
			return err
		}
	}
	return a.reportEgress(rules, nil)
}

func (a *app) editBranchEgress(ctx context.Context, client *ramet.Client, ref string, edit egressEdit) error {
	branch, err := client.GetBranch(ctx, ref)
	if err != nil {
		return err
	}
	if edit.isEmpty() {
		refused, err := client.ListRefusals(ctx, branch.ID)
		if err != nil {
			return err
		}
		return a.reportEgress(branch.Network, refused)
	}
	rules, err := edit.apply(branch.Network)
	if err != nil {
		return err
	}
	if branch, err = client.Update(ctx, ref, api.Policies{Network: &rules}); err != nil {
		return err
	}
	return a.reportEgress(branch.Network, nil)
}

func (a *app) reportEgress(rules api.Egress, refused []api.Refusal) error {
	if rules.Mode == api.EgressNone && len(rules.Allow) > 0 {
		a.note("No rule allows anything until --network is allowlist or open.")
	}
	fields := []string{
		"network", string(rules.Mode),
		"allow", strings.Join(rules.Allow, " "),
		"deny", strings.Join(rules.Deny, " "),
	}
	for _, refusal := range refused {
		fields = append(fields, "refused", formatTime(refusal.Time)+" "+refusal.Target+": "+refusal.Reason)
	}
	return a.report(networkResult{rules, refused}, a.style.fields(fields...))
}

// noteRefusal tells the user of a connection that the egress rules refused while a command ran.
func (a *app) noteRefusal(target, reason string) {
	a.note("ramet: refused %s: %s", escape(target), escape(reason))
}
