package e2e

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// jailedFork makes the branch "open", and its fork "jail", which has no network and has taken one
// step. It returns jail, whose base is a commit that open made.
func jailedFork(h *host) api.Branch {
	h.ok("spawn", "--name", "open")
	h.ok("fork", "open", "--name", "jail", "--network", "none", "--env", "WORD=kept", "--label", "team=red")
	h.sh("jail", "true")
	return h.show("jail")
}

func wantJailed(t *testing.T, what string, b api.Branch) {
	t.Helper()
	equal(t, what+": network", b.Network.Mode, api.EgressNone)
	equal(t, what+": variable", b.Env["WORD"], "kept")
	equal(t, what+": label", b.Labels["team"], "red")
}

func TestGoingBackKeepsTheBranchsSettings(t *testing.T) {
	h := newFakeHost(t)
	jail := jailedFork(h)
	h.ok("tag", jail.Base, "of-an-id")
	h.ok("tag", "jail~1", "of-jail")
	for _, args := range [][]string{
		{jail.Base, "--hibernate", "jail"},
		{"of-an-id", "--hibernate", "jail"},
		{"of-jail"},
		{jail.Head + "~1"},
		{"jail@{" + jail.Base[:12] + "}"},
	} {
		what := strings.Join(args, " ")
		restored := asJSON[api.Branch](h, "restore", args...)
		wantJailed(t, what, restored)
		equal(t, what+": sandbox", restored.SandboxID, jail.SandboxID)
		h.ok("release", restored.ID)
	}
}

func TestACommitOfTheGoSDKKeepsTheBranchThatItCameFrom(t *testing.T) {
	h := newFakeHost(t)
	jail := jailedFork(h)
	ctx, c := t.Context(), h.client
	for what, commit := range map[string]api.Commit{
		"log":     must(c.GetCommits(ctx, jail, ""))[0],
		"resolve": must(c.Resolve(ctx, "jail~1")).Commit,
		"graph":   must(c.GetGraph(ctx, jail)).Commits[0],
	} {
		for _, b := range []api.Branch{
			must(c.Fork(ctx, commit, api.ForkOptions{})),
			must(c.Restore(ctx, &commit, api.RestoreOptions{})),
		} {
			wantJailed(t, what, b)
			must(c.Release(ctx, b))
		}
	}

	// The branch that is replaced may have lost its network since the commit was listed.
	listed := must(c.GetCommits(ctx, jail, ""))[0]
	later := must(c.Restore(ctx, "jail", api.RestoreOptions{}))
	h.ok("network", "jail", "--network", "open")
	wantJailed(t, "in place of a later branch", must(c.Restore(ctx, listed, api.RestoreOptions{Hibernate: later.ID})))
}
