package history_test

import (
	"fmt"
	"testing"

	"github.com/ramet-vm/ramet/api"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/machine/network"
)

func TestOnlyARaceHasANetworkUnasked(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		egress := api.Egress{Mode: api.EgressAllowlist, Allow: []string{"example.com"}}
		b, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{BranchOptions: api.BranchOptions{Policies: api.Policies{Network: &egress}}})
		Must(t, err)
		branchRules := *r.Host.VM(b.ID).Rules()

		// rulesAt returns the rules of the machine that a call ran its command on.
		rulesAt := func(call func(api.ExecRequest) error) network.Rules {
			machines, ended := make(chan string, 1), make(chan error)
			r.Host.OnCommand(func(hostname, _ string) { machines <- hostname })
			defer r.Host.OnCommand(nil)
			go func() { ended <- call(api.ExecRequest{Command: "sleep 1"}) }()
			rules := *r.Host.VM(<-machines).Rules()
			Must(t, <-ended)
			return rules
		}
		wantBranchRules := func(what string, got network.Rules) {
			Equal(t, what, fmt.Sprint(got), fmt.Sprint(branchRules))
		}
		var lastDryRun api.Trial
		for _, allowed := range []bool{true, false} {
			inDryRun := rulesAt(func(req api.ExecRequest) (err error) {
				lastDryRun, err = r.History.Try(r.Ctx, b.ID, api.DryRunRequest{ExecRequest: req, AllowNetwork: allowed})
				return err
			})
			inProbe := rulesAt(func(req api.ExecRequest) error {
				_, err := r.History.Probe(r.Ctx, b.ID, b.Head, api.BisectRequest{Check: req, AllowNetwork: allowed})
				return err
			})
			if allowed {
				wantBranchRules("a dry run that asks", inDryRun)
				wantBranchRules("a probe that asks", inProbe)
			} else {
				Equal(t, "a dry run is offline", inDryRun.Offline, true)
				Equal(t, "a probe is offline", inProbe.Offline, true)
			}
		}
		wantBranchRules("a race", rulesAt(func(req api.ExecRequest) error {
			_, err := r.History.Race(r.Ctx, b.ID, api.RaceRequest{Commands: []api.ExecRequest{req}})
			return err
		}))

		wantBranchRules("a fork of a dry run", *r.Host.VM(r.ForkOf(lastDryRun.Commit.ID)).Rules())
		restored, err := r.Creator.Restore(r.Ctx, api.RestoreRequest{Ref: lastDryRun.Commit.ID})
		Must(t, err)
		wantBranchRules("a restore of a dry run", *r.Host.VM(restored.ID).Rules())
	})
}
