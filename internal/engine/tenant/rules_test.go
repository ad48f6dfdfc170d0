package tenant_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/machine/network"
)

func wantPolicy(t *testing.T, what string, got network.Policy, egress api.Egress) {
	t.Helper()
	want, _, err := network.Parse(egress)
	Must(t, err)
	Equal(t, what, fmt.Sprint(got), fmt.Sprint(want))
}

func secretFor(value string) api.SecretRequest {
	return api.SecretRequest{Value: value, Hosts: []string{"api.example.com"}}
}

func TestAnOrgsRulesReachRunningMachinesAndLeaveTheBranchsOwn(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		own := api.Egress{Mode: api.EgressOpen, Deny: []string{"example.org"}}
		_, err := r.Branches.Update(r.Ctx, b, api.Policies{Network: &own})
		Must(t, err)
		Equal(t, "a trusted org's machine is confined", r.Host.VM(b).Rules().Confined, false)

		orgs := api.Egress{Mode: api.EgressAllowlist, Allow: []string{"example.com"}}
		_, err = r.Rules.SetEgress(r.Ctx, orgs)
		Must(t, err)
		_, err = r.Rules.SetEgress(r.Ctx, api.Egress{Allow: []string{"not a rule"}})
		WantCode(t, "a bad rule", err, api.CodeInvalidRequest)
		reach := []string{"192.0.2.0/24"}
		setTerms(r, api.OrgSettings{Trusted: new(false), Reach: &reach})

		wantRules := func() {
			t.Helper()
			rules := r.Host.VM(b).Rules()
			wantPolicy(t, "the org's rules", rules.Org, orgs)
			wantPolicy(t, "the branch's rules", rules.Branch, own)
			wantPolicy(t, "the reach", rules.Reach, api.Egress{Allow: reach})
			Equal(t, "an untrusted org's machine is confined", rules.Confined, true)
		}
		wantRules()
		r = r.Restart()
		r.Sh(b, "true")
		wantRules()
	})
}

func TestAChangedSecretKeepsThePlaceholderThatGuestsHave(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		first, err := r.Rules.SetSecret(r.Ctx, "TOKEN", secretFor("the-first-real-value"))
		Must(t, err)
		certificate := r.Rules.Current().Authority.PEM()

		r = r.Restart()
		r.Sh(b, "true")
		second, err := r.Rules.SetSecret(r.Ctx, "TOKEN", secretFor("the-second-real-value"))
		Must(t, err)
		Equal(t, "the placeholder", second.Placeholder, first.Placeholder)
		Equal(t, "what a guest gets", fmt.Sprint(r.Rules.Placeholders()), "map[TOKEN:"+first.Placeholder+"]")
		Equal(t, "the certificate", r.Rules.Current().Authority.PEM(), certificate)
		Equal(t, "the value for the running machine", r.Host.VM(b).Rules().Secrets[0].Value, "the-second-real-value")
		Equal(t, "the listing has a value", strings.Contains(fmt.Sprint(r.Rules.Secrets()), "real-value"), false)
	})
}

func TestARemovedSecretLeavesRunningMachinesAtOnce(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		_, err := r.Rules.SetSecret(r.Ctx, "TOKEN", secretFor("a-long-real-value"))
		Must(t, err)
		b := r.NewBranch()
		Equal(t, "the machine's secrets", len(r.Host.VM(b).Rules().Secrets), 1)
		Must(t, r.Rules.RemoveSecret(r.Ctx, "TOKEN"))
		Equal(t, "its secrets after the removal", len(r.Host.VM(b).Rules().Secrets), 0)
		faulttest.WantRefusal(t, r.Rules.RemoveSecret(r.Ctx, "TOKEN"), api.CodeNotFound, "TOKEN")
		_, err = r.Rules.SetSecret(r.Ctx, "PATH", secretFor("a-long-real-value"))
		WantCode(t, "a secret that would replace PATH", err, api.CodeInvalidRequest)
		Equal(t, "the org's secrets", len(r.Rules.Secrets()), 0)
	})
}
