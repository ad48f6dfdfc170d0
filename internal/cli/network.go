package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// intoList collects a repeated flag, each of which may hold several with commas.
func intoList(target func() *[]string) func(string) error {
	return func(s string) error {
		for item := range strings.SplitSeq(s, ",") {
			item, err := parseName(item)
			if err != nil {
				return err
			}
			*target() = append(*target(), item)
		}
		return nil
	}
}

// egressFlags leaves *target nil unless one of them is given.
func egressFlags(cmd *cobra.Command, target **api.Egress) {
	rules := func() *api.Egress {
		if *target == nil {
			*target = &api.Egress{}
		}
		return *target
	}
	cmd.Flags().Func("network", "what it may reach without a rule: `MODE` is open, allowlist or none", func(s string) error {
		return into(&rules().Mode, parseChoice(api.EgressOpen, api.EgressAllowlist, api.EgressNone))(s)
	})
	cmd.Flags().Func("allow", "allow a name, *.name, address or range, with an optional :port (repeatable `RULE`)", intoList(func() *[]string { return &rules().Allow }))
	cmd.Flags().Func("deny", "deny one, whatever allows it (repeatable `RULE`)", intoList(func() *[]string { return &rules().Deny }))
}

func formatEgress(e api.Egress) string {
	words := []string{string(e.Mode)}
	if len(e.Allow) > 0 {
		words = append(words, "allow "+strings.Join(e.Allow, " "))
	}
	if len(e.Deny) > 0 {
		words = append(words, "deny "+strings.Join(e.Deny, " "))
	}
	return strings.Join(words, "; ")
}

// edit returns old with change's mode and rules, and without those in drop.
func edit(old, change api.Egress, drop []string) (api.Egress, error) {
	for _, rule := range drop {
		if !slices.Contains(old.Allow, rule) && !slices.Contains(old.Deny, rule) {
			return old, api.Errorf(api.CodeNotFound, "there is no rule %q", rule).WithHint("The rules are: %s.", formatEgress(old))
		}
	}
	merge := func(have, add []string) []string {
		return append(slices.DeleteFunc(have, func(rule string) bool { return slices.Contains(slices.Concat(drop, change.Allow, change.Deny), rule) }), add...)
	}
	if old.Allow, old.Deny = merge(old.Allow, change.Allow), merge(old.Deny, change.Deny); change.Mode != "" {
		old.Mode = change.Mode
	}
	return old, nil
}

func (a *app) networkCommand() *cobra.Command {
	var change *api.Egress
	var drop []string
	var org bool
	cmd := subcommand("network [BRANCH]", "Show or change the egress rules of a branch or the org", func(ctx context.Context, c *ramet.Client, args []string) error {
		if org == (len(args) == 1) {
			return invalid("give either a branch or --org").WithHint("Run `ramet network --help`.")
		}
		get, set := func() (api.Egress, error) { return c.GetEgress(ctx) }, func(e api.Egress) (api.Egress, error) { return c.SetEgress(ctx, e) }
		var shown struct {
			api.Egress
			Refused []api.Refusal `json:"refused,omitempty"`
		}
		if !org {
			get = func() (api.Egress, error) {
				b, err := c.GetBranch(ctx, args[0])
				if err == nil {
					shown.Refused, err = c.ListRefusals(ctx, b.ID)
				}
				return b.Network, err
			}
			set = func(e api.Egress) (api.Egress, error) {
				b, err := c.Update(ctx, args[0], api.Policies{Network: &e})
				return b.Network, err
			}
		}
		rules, err := get()
		if err == nil && (change != nil || len(drop) > 0) {
			if rules, err = edit(rules, *cmp.Or(change, &api.Egress{}), drop); err == nil {
				rules, err = set(rules)
			}
			shown.Refused = nil
		}
		if shown.Egress = rules; err != nil {
			return err
		}
		if rules.Mode == api.EgressNone && len(rules.Allow) > 0 {
			a.note("No rule allows anything until --network is allowlist or open.")
		}
		pairs := []string{"network", string(rules.Mode), "allow", strings.Join(rules.Allow, " "), "deny", strings.Join(rules.Deny, " ")}
		for _, r := range shown.Refused {
			pairs = append(pairs, "refused", formatTime(r.Time)+" "+r.Target+": "+r.Reason)
		}
		return a.report(shown, a.style.fields(pairs...))
	})
	cmd.Long = cmd.Short + `, and what they lately refused.
Rules are added to those that it has, and hold at once. --allow closes nothing:
that takes --network allowlist.`
	cmd.Example = "  ramet network dev --network allowlist --allow '*.example.com:443'\n  ramet network --org --deny 10.0.0.0/8"
	egressFlags(cmd, &change)
	cmd.Flags().Func("remove", "remove a `RULE` (repeatable)", intoList(func() *[]string { return &drop }))
	cmd.Flags().BoolVar(&org, "org", false, "the rules that all branches are under, beside their own")
	return cmd
}

func (a *app) secretCommand() *cobra.Command {
	var req api.SecretRequest
	set := subcommand("set NAME", "Set a secret to standard input; commands get a placeholder in $NAME", func(ctx context.Context, c *ramet.Client, args []string) (err error) {
		if len(req.Hosts) == 0 {
			return invalid("--host is missing").WithHint("Name the server that may get the value, such as api.example.com.")
		}
		var secret api.Secret
		if req.Value, err = a.readSecret(); err == nil {
			secret, err = c.SetSecret(ctx, args[0], req)
		}
		if err != nil {
			return err
		}
		return a.report(secret, "")
	})
	set.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 { // which is not repeated, as it may be the value
			return invalid("the value goes on standard input, and not in an argument").WithHint("%s", strings.TrimSpace(cmd.Example))
		}
		return operands("NAME")(cmd, args)
	}
	set.Example = `  echo "$TOKEN" | ramet secret set API_TOKEN --host api.example.com`
	set.Flags().Func("host", "put the value into HTTPS requests to this `NAME` or *.NAME (repeatable)", intoList(func() *[]string { return &req.Hosts }))
	return group("secret", "Let machines use a token that they never see", set,
		listCommand(a, "List the secrets", (*ramet.Client).ListSecrets, []string{"NAME", "HOSTS", "PLACEHOLDER"}, func(s api.Secret) []string {
			return []string{s.Name, strings.Join(s.Hosts, " "), s.Placeholder}
		}),
		a.removeCommand("NAME", "Remove secrets", (*ramet.Client).RemoveSecret),
	)
}

func (a *app) readSecret() (string, error) {
	if f, ok := a.stdin.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		a.note("Type the value, which is not shown:")
		value, err := term.ReadPassword(int(f.Fd()))
		return string(value), err
	}
	value, err := io.ReadAll(io.LimitReader(a.stdin, 64<<10))
	return string(value), err
}
