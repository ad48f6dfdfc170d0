package repo

import (
	"context"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Settings belong to branches, and one commit is in the history of many. This file keeps track of
// the branch by way of which a caller came to a commit, so that going back keeps that branch's settings.

// cutVia splits BRANCH@{REST} and the suffixes after it into the branch, and REST with those
// suffixes. For any other ref, the branch is empty.
func cutVia(ref string) (branch, rest string, err error) {
	branch, braced, found := strings.Cut(ref, "@{")
	if !found {
		return "", ref, nil
	}
	inside, suffixes, isClosed := strings.Cut(braced, "}")
	onlySuffixesFollow := suffixes == "" || strings.IndexAny(suffixes, "~^") == 0
	if branch == "" || inside == "" || !isClosed || !onlySuffixesFollow {
		return "", "", fault.Invalid("%.200q is not a ref", ref).
			WithHint("For a commit with a branch's settings, write BRANCH@{COMMIT}.")
	}
	return branch, inside + suffixes, nil
}

// byWayOf returns the target with the settings of a branch, which may have been released.
func (r *Repo) byWayOf(ctx context.Context, t Target, branch string) (Target, error) {
	via, err := r.FindBranch(ctx, branch)
	if err != nil {
		return Target{}, fault.OrMissing(err, api.Errorf(api.CodeNotFound, "no branch has the id or name %.200q", branch).
			WithHint("`ramet ls` lists the branches. The commit's id alone gives the settings of the branch that made it."))
	}
	inHistory, err := r.isInHistory(ctx, t.Commit, via)
	if err != nil {
		return Target{}, err
	}
	if !inHistory {
		// The branch has never been this machine, which may have another image, and may hold what its
		// own branch's rules were meant to keep in.
		via.Image = t.Via.Image
		via.Network = api.Stricter(via.Network, t.Via.Network)
	}
	return Target{Commit: t.Commit, Via: via, NamesVia: t.NamesVia, Undone: t.Undone}, nil
}

// isInHistory reports whether a branch made or inherited a commit. It looks back from the branch's
// base, because a released branch's head is collected first, and a living branch's may be far away.
// Once the base is collected too, no commit counts as inherited.
func (r *Repo) isInHistory(ctx context.Context, c catalog.Commit, b catalog.Branch) (bool, error) {
	if c.Branch == b.ID {
		return true, nil
	}
	ancestor, err := r.Catalog.Ancestor(ctx, b.Base, c.Depth)
	return ancestor.ID == c.ID, fault.IgnoreMissing(err)
}

// InPlaceOf returns the target of a restore that hibernates a branch. The restore takes that branch's
// settings. If its ref names another branch, it takes those of the other, but with no more of the
// network than both have. If replaced is empty, t stays as it is.
func (r *Repo) InPlaceOf(ctx context.Context, t Target, replaced string) (Target, error) {
	if replaced == "" {
		return t, nil
	}
	inPlace, err := r.byWayOf(ctx, t, strings.TrimSpace(replaced))
	if err != nil || !t.NamesVia || inPlace.Via.ID == t.Via.ID {
		return inPlace, err
	}
	t.Via.Network = api.Stricter(t.Via.Network, inPlace.Via.Network)
	return t, nil
}

// MarkVia notes in a commit's view that the caller came to the commit by way of a branch.
func MarkVia(view *api.Commit, branch string) {
	view.Via = ""
	if branch != view.Branch {
		view.Via = branch
	}
}

// markViaInLine is MarkVia for the target's commit and its ancestors. Parents come before children.
func markViaInLine(views []api.Commit, t Target) {
	next := t.Commit.ID
	for i, view := range slices.Backward(views) {
		if view.ID != next {
			continue
		}
		MarkVia(&views[i], t.Via.ID)
		if view.Parent != nil {
			next = *view.Parent
		}
	}
}
