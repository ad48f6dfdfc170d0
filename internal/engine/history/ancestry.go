package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// line returns the commits from the root to a ref that still have their machines,
// except those for which skip returns true. The last is never skipped.
func line(ctx context.Context, o *engine.Org, ref string, skip func(api.Commit) bool) (commits []api.Commit, warnings []string, err error) {
	named, err := o.ResolveNow(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	if commits, err = o.Log(ctx, named.Commit.ID, ""); err != nil {
		return nil, nil, err
	}
	tip, expired := commits[len(commits)-1], 0
	if tip.Expired {
		return nil, nil, api.Errorf(api.CodeCommitExpired, "retention has dropped the machine of commit %s", tip.ID).WithHint("Name a later commit.")
	}
	commits = slices.DeleteFunc(commits, func(c api.Commit) bool {
		if c.Expired {
			expired++
		}
		return c.Expired || c.ID != tip.ID && skip(c)
	})
	if expired > 0 {
		warnings = []string{fmt.Sprintf("%d of the commits have expired, and what they did is put down to the next that has not", expired)}
	}
	return commits, warnings, nil
}

// undone reports whether a commit of a line left nothing in it: it is a rollback, or a later one undid it.
func undone(c api.Commit) bool { return c.RolledBack || c.Kind == api.KindRollback }

// withoutHalfDone drops the sleeps and checkpoints that came while the next step's command ran.
// They hold a part of that command's work, for which they are not to blame.
func withoutHalfDone(commits []api.Commit) []api.Commit {
	var kept []api.Commit
	var nextStepStarted time.Time // zero if the next step is no command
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
