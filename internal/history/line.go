package history

import (
	"context"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// line returns the commits from the root to a ref that still have their machines,
// but for those that skip names. The last is never skipped.
func line(ctx context.Context, o *engine.Org, ref string, skip func(api.Commit) bool) (commits []api.Commit, warnings []string, err error) {
	if commits, err = o.Log(ctx, ref, ""); err != nil {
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
