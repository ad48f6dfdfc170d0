package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

// commitPair is the two commits that a diff compares.
type commitPair struct {
	// from and to are the ids of the commits.
	from, to string
	// related says that from is an ancestor of to.
	related  bool
	warnings []string
}

// pickPair chooses the commits that a diff of ref compares. Without fromRef, the diff
// shows what ref's last step did.
func (h *History) pickPair(ctx context.Context, ref, fromRef string) (commitPair, error) {
	if fromRef != "" {
		return h.pairOfRefs(ctx, fromRef, ref)
	}
	to, err := h.cfg.Commits.ResolveNow(ctx, ref)
	if err != nil {
		return commitPair{}, err
	}
	// A sleep, a checkpoint or a rollback stands for the last step, unless ref is its id.
	standsForLastStep := !to.Commit.Kind.IsStep() || to.Commit.Kind == api.KindRollback
	if standsForLastStep && isIDOf(ref, to) && to.Commit.Parent != nil {
		return pairWithParent(to.Commit), nil
	}
	return h.pairAroundLastStep(ctx, to.Commit)
}

// pairOfRefs returns the pair for two explicit refs. It resolves both before it makes a checkpoint
// for either, because a checkpoint would change what BRANCH~0 means.
func (h *History) pairOfRefs(ctx context.Context, fromRef, toRef string) (commitPair, error) {
	refs := []string{fromRef, toRef}
	named := make([]api.Resolved, len(refs))
	var err error
	for i, ref := range refs {
		named[i], err = h.cfg.Commits.Resolve(ctx, ref)
		if err != nil {
			return commitPair{}, err
		}
	}
	for i, ref := range refs {
		if named[i].Branch == nil {
			continue
		}
		named[i], err = h.cfg.Commits.ResolveNow(ctx, ref)
		if err != nil {
			return commitPair{}, err
		}
	}
	from, to := named[0].Commit, named[1].Commit
	related, err := h.cfg.Commits.Descends(ctx, to, from)
	return commitPair{from: from.ID, to: to.ID, related: related}, err
}

// isIDOf reports whether ref named a commit by its id, or by a prefix of its id.
func isIDOf(ref string, named api.Resolved) bool {
	ref = strings.TrimSpace(ref)
	isName := named.Branch != nil || slices.Contains(named.Commit.Tags, ref)
	return !isName && strings.HasPrefix(named.Commit.ID, strings.ToLower(ref))
}

// pairWithParent compares c with its parent. It is for a sleep, a checkpoint or a rollback that
// the user picked out by its id.
func pairWithParent(c api.Commit) commitPair {
	pair := commitPair{from: *c.Parent, to: c.ID, related: true}
	if c.Kind == api.KindRollback {
		pair.warnings = append(pair.warnings,
			fmt.Sprintf("this is what a rollback undid, in reverse. The step that failed is commit %s", pair.from))
	}
	return pair
}

// pairAroundLastStep compares c with c~1, or with the root if no step has been taken.
func (h *History) pairAroundLastStep(ctx context.Context, c api.Commit) (commitPair, error) {
	step, err := h.cfg.Commits.LastStep(ctx, c.ID)
	if err != nil {
		return commitPair{}, err
	}
	pair := commitPair{from: step.ID, to: c.ID, related: true}
	if step.Parent == nil {
		return pair, nil
	}
	if step.Kind == api.KindRollback {
		pair.warnings = append(pair.warnings,
			fmt.Sprintf("the last step was rolled back. What it had done is in the diff of commit %s", *step.Parent))
	}
	before, err := h.cfg.Commits.Resolve(ctx, step.ID+"~1")
	pair.from = before.Commit.ID
	return pair, err
}
