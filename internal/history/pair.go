package history

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// commitPair is the two commits that a diff compares.
type commitPair struct {
	from, to string
	inLine   bool // from is an ancestor of to
	warnings []string
}

// pickPair chooses the commits that a diff of ref compares. fromRef may be empty.
func pickPair(ctx context.Context, o *engine.Org, ref, fromRef string) (commitPair, error) {
	to, err := o.Resolve(ctx, ref)
	if err != nil {
		return commitPair{}, err
	}
	pair := commitPair{to: to.Commit.ID, from: *cmp.Or(to.Commit.Parent, &to.Commit.ID)}
	if fromRef != "" {
		from, err := o.Resolve(ctx, fromRef)
		if err != nil {
			return commitPair{}, err
		}
		pair.from = from.Commit.ID
	} else if to.Commit.Kind == api.KindRollback {
		pair.warnings = []string{fmt.Sprintf("this is what a rollback undid, in reverse. The command that failed is commit %s", pair.from)}
	}
	pair.inLine = descends(ctx, o, to.Commit, pair.from)
	return pair, nil
}
