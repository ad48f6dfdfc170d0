package tenant_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

func setTerms(r *Rig, settings api.OrgSettings) {
	r.T.Helper()
	_, err := r.Engine.Orgs.Update(r.Ctx, r.ID, settings)
	Must(r.T, err)
}

func TestAnOrgsKeysShareOneRateThatBindsNobodyElse(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		newOrg(r, "acme")
		outsider := newKey(r, "acme", api.KeyRequest{})
		keys := []api.Key{newKey(r, r.ID, api.KeyRequest{}), newKey(r, r.ID, api.KeyRequest{})}
		const tries = 100
		admitted := func() (count int) {
			for i := range tries {
				if err := callWith(r, keys[i%2].Secret); err != nil {
					faulttest.WantRefusal(t, err, api.CodeRateLimited, "5 requests a second")
				} else {
					count++
				}
			}
			return count
		}
		setTerms(r, api.OrgSettings{RequestsPerSecond: new(5)})
		time.Sleep(time.Minute)
		Equal(t, "calls in a burst", admitted(), 10)
		time.Sleep(time.Second)
		Equal(t, "calls a second later", admitted(), 5)

		Must(t, callWith(r, outsider.Secret))
		_, leave, err := r.Engine.Gate.Enter(r.Ctx, r.ID)
		Must(t, err)
		leave()
		setTerms(r, api.OrgSettings{RequestsPerSecond: new(0)})
		Equal(t, "calls without a limit", admitted(), tries)
	})
}

func TestAnOrgMayHave4096CallsOpen(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		setTerms(r, api.OrgSettings{RequestsPerSecond: new(0)})
		var endLast func()
		for range 4096 {
			end, err := r.Account.BeginCall()
			Must(t, err)
			endLast = end
		}
		_, err := r.Account.BeginCall()
		faulttest.WantRefusal(t, err, api.CodeRateLimited, "4096 calls")
		endLast()
		_, err = r.Account.BeginCall()
		Must(t, err)
	})
}

func TestAChangeOfTermsKeepsTheOtherTermsAndOutlivesTheDaemon(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		newOrg(r, "acme")
		update := func(settings api.OrgSettings) (api.Org, error) { return r.Engine.Orgs.Update(r.Ctx, "acme", settings) }
		_, err := update(api.OrgSettings{VCPU: new(3), Reach: &[]string{"192.0.2.0/24"}})
		Must(t, err)
		_, err = update(api.OrgSettings{KeepEndedMS: new(int64(5000))})
		Must(t, err)
		_, err = update(api.OrgSettings{VCPU: new(9), Reach: &[]string{"not a rule"}})
		WantCode(t, "a bad rule", err, api.CodeInvalidRequest)

		r = r.Restart()
		org, err := update(api.OrgSettings{})
		Must(t, err)
		Equal(t, "the quotas", org.Quotas, api.Quotas{Resources: api.Resources{VCPU: 3}, RequestsPerSecond: 1000})
		Equal(t, "the reach", fmt.Sprint(org.Reach), "[192.0.2.0/24]")
		Equal(t, "how long ended sandboxes are kept", org.KeepEndedMS, 5000)
		Equal(t, "a new org is trusted", org.Trusted, false)
		Equal(t, "the default org is trusted", r.Account.IsTrusted(), true)
	})
}

func TestALowerQuotaStopsNoMachineButLetsNoneStart(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		first, second := r.NewBranch(), r.NewBranch()
		each := r.Show(first).Shape.VCPU
		setTerms(r, api.OrgSettings{VCPU: &each})
		Equal(t, "the vCPUs in use", r.Account.Describe(r.Ctx).Used.VCPU, 2*each)
		Equal(t, "a command", r.Sh(second, "echo runs"), "runs")

		r.Ask(second, branch.Hibernate)
		_, err := r.Do(second, Line("true"))
		WantCode(t, "a wake", err, api.CodeQuotaExceeded)
		_, err = r.Creator.Spawn(r.Ctx, api.SpawnRequest{})
		WantCode(t, "a spawn", err, api.CodeQuotaExceeded)
		r.Ask(first, branch.Hibernate)
		Equal(t, "a command once there is room", r.Sh(second, "echo runs"), "runs")
	})
}
