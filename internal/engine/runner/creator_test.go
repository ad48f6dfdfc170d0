package runner_test

import (
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// openAndJail returns a branch with an open network, and its fork without a network. Each has taken
// a step since the fork.
func openAndJail(t *testing.T, r *Rig) (open, jail api.Branch) {
	parent := r.NewBranch()
	req := api.ForkRequest{Ref: parent}
	req.Network = &api.Egress{Mode: api.EgressNone}
	forks, err := r.Creator.Fork(r.Ctx, req)
	Must(t, err)
	r.Sh(parent, "true")
	r.Sh(forks[0].ID, "true")
	return r.Show(parent), r.Show(forks[0].ID)
}

func TestARestoreInPlaceOfABranchOpensNeitherMachinesNetwork(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		open, jail := openAndJail(t, r)
		for what, c := range map[string]struct {
			ref, hibernate string
			network        api.EgressMode
			sandbox        string
		}{
			"a commit that the branch inherited": {jail.Base, jail.ID, api.EgressNone, jail.SandboxID},
			"a commit of a more open branch":     {open.Head, jail.ID, api.EgressNone, jail.SandboxID},
			"a commit of a stricter branch":      {jail.Head, open.ID, api.EgressNone, open.SandboxID},
			"a ref with a branch of its own":     {jail.ID + "~1", open.ID, api.EgressNone, jail.SandboxID},
			"a ref with a more open branch":      {open.ID + "~1", jail.ID, api.EgressNone, open.SandboxID},
			"the branch's own commit":            {jail.Base, open.ID, api.EgressOpen, open.SandboxID},
			"a bare id alone":                    {jail.Base, "", api.EgressOpen, open.SandboxID},
		} {
			b, err := r.Creator.Restore(r.Ctx, api.RestoreRequest{Ref: c.ref, RestoreOptions: api.RestoreOptions{Hibernate: c.hibernate}})
			Must(t, err)
			Equal(t, what+": network", b.Network.Mode, c.network)
			Equal(t, what+": sandbox", b.SandboxID, c.sandbox)
			r.Ask(b.ID, branch.Release)
		}
	})
}

func TestAReleasedBranchStillLendsItsSettings(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		_, jail := openAndJail(t, r)
		r.Ask(jail.ID, branch.Release)
		Equal(t, "network", r.Show(r.ForkOf(api.RefVia(jail.ID, jail.Base))).Network.Mode, api.EgressNone)
	})
}

func TestADryRunsCommitFollowsItsBranchsLaterRules(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		tried, err := r.History.Try(r.Ctx, b, api.DryRunRequest{ExecRequest: Line("true")})
		Must(t, err)
		_, err = r.Branches.Update(r.Ctx, b, api.Policies{Network: &api.Egress{Mode: api.EgressNone}})
		Must(t, err)
		fork := r.ForkOf(api.RefVia(tried.Commit.Via, tried.Commit.ID))
		Equal(t, "network", r.Show(fork).Network.Mode, api.EgressNone)
	})
}

func TestABisectionsCommitsKeepTheirBranch(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		_, jail := openAndJail(t, r)
		for _, good := range []string{"", jail.Base} {
			found, err := r.History.Bisect(r.Ctx, jail.ID, api.BisectRequest{Check: Line("false"), Good: good, Each: true})
			Must(t, err)
			oldest := found.Probes[0]
			if good != "" {
				oldest = *found.GoodProbe
			}
			Equal(t, "the oldest commit", oldest.Commit.ID, jail.Base)
			Equal(t, "its via", oldest.Commit.Via, jail.ID)
		}
	})
}

func TestATagKeepsTheSettingsOfTheBranchThatItWasMadeFrom(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		open, _ := openAndJail(t, r)
		r.Sh(open.ID, "true")
		// This fork makes no commit that the tag keeps, so only the tag can keep its row.
		req := api.ForkRequest{Ref: open.ID + "~0"}
		req.Network = &api.Egress{Mode: api.EgressNone}
		forks, err := r.Creator.Fork(r.Ctx, req)
		Must(t, err)
		jail := forks[0]
		for _, ref := range []string{open.Head, jail.ID + "~1"} {
			_, err = r.Commits.Tag(r.Ctx, api.TagRequest{Ref: ref, Name: "clean"})
			Must(t, err)
		}
		collect := func() {
			_, err := r.Collector.Collect(r.Ctx)
			Must(t, err)
		}
		r.Ask(jail.ID, branch.Release)
		r.Ask(open.ID, branch.Release)
		collect()
		checked, err := r.Checker.Check(r.Ctx, true)
		Must(t, err)
		Equal(t, "damage", len(checked.Damage), 0)

		spawned, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{Image: "clean"})
		Must(t, err)
		Equal(t, "a spawn's network", spawned.Network.Mode, api.EgressNone)
		Equal(t, "the network of an earlier step", r.Show(r.ForkOf("clean~1")).Network.Mode, api.EgressNone)

		Must(t, r.Commits.Untag(r.Ctx, "clean"))
		collect()
		_, err = r.Branches.Get(r.Ctx, jail.ID)
		WantCode(t, "the branch, once its tag is gone", err, api.CodeNotFound)
	})
}

func TestCollectingATagsBranchDoesNotChangeTheTagsRules(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		_, jail := openAndJail(t, r)
		req := api.ForkRequest{Ref: jail.ID}
		req.Network = &api.Egress{Mode: api.EgressOpen}
		forks, err := r.Creator.Fork(r.Ctx, req)
		Must(t, err)
		freed := forks[0].ID
		r.Sh(freed, "true")
		_, err = r.Commits.Tag(r.Ctx, api.TagRequest{Ref: api.RefVia(freed, forks[0].Base), Name: "clean"})
		Must(t, err)
		r.Ask(freed, branch.Release)
		_, err = r.Collector.Collect(r.Ctx)
		Must(t, err)
		Equal(t, "network", r.Show(r.ForkOf("clean")).Network.Mode, api.EgressOpen)
	})
}

func TestTaggingAgainByIDKeepsTheTagsBranchUnlessForced(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		_, jail := openAndJail(t, r)
		networkAfter := func(req api.TagRequest) api.EgressMode {
			req.Name = "clean"
			_, err := r.Commits.Tag(r.Ctx, req)
			Must(t, err)
			return r.Show(r.ForkOf("clean")).Network.Mode
		}
		Equal(t, "from the branch", networkAfter(api.TagRequest{Ref: api.RefVia(jail.ID, jail.Base)}), api.EgressNone)
		Equal(t, "again by id", networkAfter(api.TagRequest{Ref: jail.Base}), api.EgressNone)
		Equal(t, "by force", networkAfter(api.TagRequest{Ref: jail.Base, Force: true}), api.EgressOpen)
	})
}
