package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// ancestry returns the commits from the root to a ref, oldest first. It leaves out those whose
// machines have expired, with a warning, and those for which skip returns true. The ref's own
// commit is never left out.
func (h *History) ancestry(
	ctx context.Context, ref string, skip func(api.Commit) bool,
) (commits []api.Commit, warnings []string, err error) {
	named, err := h.cfg.Commits.ResolveNow(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	all, err := h.cfg.Commits.Log(ctx, pinned(named.Commit), "")
	if err != nil {
		return nil, nil, err
	}
	tip := all[len(all)-1]
	if tip.Expired {
		return nil, nil, api.Errorf(api.CodeCommitExpired, "retention has dropped the machine of commit %s", tip.ID).
			WithHint("Name a later commit.")
	}
	expired := 0
	for _, c := range all {
		if c.Expired {
			expired++
		} else if c.ID == tip.ID || !skip(c) {
			commits = append(commits, c)
		}
	}
	if expired > 0 {
		warnings = append(warnings,
			fmt.Sprintf("%d of the commits have expired, and what they did is put down to the next that has not", expired))
	}
	return commits, warnings, nil
}

// pinned returns a ref for a commit that keeps the branch by way of which it was found, and does not
// move with that branch's head.
func pinned(c api.Commit) string { return api.RefVia(cmp.Or(c.Via, c.Branch), c.ID) }

// hasNoLastingEffect reports whether a commit was undone by a rollback, or is that rollback.
func hasNoLastingEffect(c api.Commit) bool { return c.RolledBack || c.Kind == api.KindRollback }

// withoutMidCommand drops the sleeps and checkpoints that were made while the next step's command
// was running. They hold a part of that command's work, for which they are not to blame.
func withoutMidCommand(commits []api.Commit) []api.Commit {
	var kept []api.Commit
	// nextStepStarted is zero if the next step is not a command.
	var nextStepStarted time.Time
	for _, c := range slices.Backward(commits) {
		if c.Kind.IsStep() {
			nextStepStarted = c.StartedAt
		} else if catalog.MidCommand(c.Kind, c.CreatedAt, nextStepStarted) {
			continue
		}
		kept = append(kept, c)
	}
	slices.Reverse(kept)
	return kept
}
