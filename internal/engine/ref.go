package engine

import (
	"context"
	"errors"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// target is what a ref names.
type target struct {
	commit catalog.Commit
	// via is the branch that the ref started from, or else the one that made the
	// commit. A new branch inherits from it.
	via      catalog.Branch
	isBranch bool // the ref is via itself, and commit its head
	undone   bool // a rollback has undone commit in via's line of history
}

// orMissing returns missing in place of catalog.ErrNotFound.
func orMissing(err error, missing *api.Error) error {
	if errors.Is(err, catalog.ErrNotFound) {
		return missing
	}
	return err
}

func ignoreMissing(err error) error {
	if errors.Is(err, catalog.ErrNotFound) {
		return nil
	}
	return err
}

// unique returns the one row that a prefix matches, or catalog.ErrNotFound.
func unique[T any](prefix string, id func(T) string, matches []T) (row T, err error) {
	switch len(matches) {
	case 0:
		return row, catalog.ErrNotFound
	case 1:
		return matches[0], nil
	}
	return row, api.Errorf(api.CodeAmbiguousRef, "%q is the start of both %s and %s", prefix, id(matches[0]), id(matches[1])).
		WithHint("Give more of the id.")
}

// lookupBranch finds a branch, released or not, by its id, a prefix or its name.
func (o *Org) lookupBranch(ctx context.Context, ref string) (catalog.Branch, error) {
	if catalog.BranchID.Digits(ref) == 0 {
		if checkName(ref) != nil {
			return catalog.Branch{}, catalog.ErrNotFound
		}
		return o.catalog.BranchByName(ctx, ref)
	}
	matches, err := o.catalog.BranchesByPrefix(ctx, ref)
	if err != nil {
		return catalog.Branch{}, err
	}
	return unique(ref, func(b catalog.Branch) string { return b.ID }, matches)
}

// findBranch returns the actor of a branch, which may be released.
func (o *Org) findBranch(ctx context.Context, ref string) (*actor, error) {
	ref = strings.TrimSpace(ref)
	if a := o.activeActor(ref); a != nil {
		return a, nil
	}
	row, err := o.lookupBranch(ctx, ref)
	if errors.Is(err, catalog.ErrNotFound) {
		missing := api.Errorf(api.CodeNotFound, "no branch has the id or name %.200q", ref)
		if catalog.ExecID.Digits(ref) > 0 {
			return nil, missing.WithHint("It names an exec. Give its branch first, as in `ramet attach BRANCH %s`.", ref)
		}
		if _, err := o.resolve(ctx, ref); err == nil {
			return nil, missing.WithHint("It names a commit. `ramet fork %s` makes a branch of that.", ref)
		}
		return nil, missing.WithHint("`ramet ls` lists the branches.")
	}
	if err != nil {
		return nil, err
	}
	return o.actorOf(ctx, row.ID)
}

// living is findBranch for one that is not released.
func (o *Org) living(ctx context.Context, ref string) (*actor, error) {
	a, err := o.findBranch(ctx, ref)
	if err == nil && a.phase() == api.StateReleased {
		a.done()
		return nil, released(a.id)
	}
	return a, err
}

// resolve reads a commit id or prefix, a tag, a branch or a sandbox, and any ~N and ^ after it.
func (o *Org) resolve(ctx context.Context, ref string) (target, error) {
	name, suffixes, err := splitRef(strings.TrimSpace(ref))
	if err != nil {
		return target{}, err
	}
	t, err := o.resolveFrom(ctx, name, suffixes)
	return t, orMissing(err, api.Errorf(api.CodeNotFound, "no commit, tag or branch is named %.200q", name).
		WithHint("`ramet ls` lists the branches, `ramet tag` the tags, and `ramet log BRANCH` the commits."))
}

func (o *Org) resolveFrom(ctx context.Context, name string, suffixes []suffix) (target, error) {
	t, err := o.resolveName(ctx, name)
	if err != nil {
		return t, err
	}
	w := walk{catalog: o.catalog, at: t.commit}
	for _, s := range suffixes {
		if err := w.follow(ctx, s); err != nil {
			return t, err
		}
	}
	t.commit, t.undone = w.at, w.undone > 0
	if t.via.ID != "" {
		t.isBranch = len(suffixes) == 0
		return t, nil
	}
	t.undone = t.undone || t.commit.RolledBack
	t.via, err = o.catalog.Branch(ctx, t.commit.Branch)
	return t, err
}

// resolveName sets via only for a branch. A name wins over a commit's prefix.
func (o *Org) resolveName(ctx context.Context, name string) (t target, err error) {
	if checkName(name) == nil {
		if tag, err := o.catalog.Tag(ctx, name); !errors.Is(err, catalog.ErrNotFound) {
			if err == nil {
				t.commit, err = o.catalog.Commit(ctx, tag.Commit)
			}
			return t, err
		}
	}
	lookup := o.lookupBranch
	if catalog.SandboxID.Whole(name) {
		lookup = o.catalog.NewestInSandbox
	}
	switch row, err := lookup(ctx, name); {
	case errors.Is(err, catalog.ErrNotFound):
	case err != nil:
		return t, err
	case row.State == api.StateReleased:
		return t, released(row.ID)
	case row.Head == "":
		return t, api.Errorf(api.CodeNotFound, "branch %s has no commit yet", row.ID).WithHint("Wait for its spawn to finish.")
	default:
		t.via = row
		t.commit, err = o.catalog.Head(ctx, row)
		return t, err
	}
	matches, err := o.catalog.CommitsByPrefix(ctx, strings.ToLower(name))
	if err == nil {
		t.commit, err = unique(name, func(c catalog.Commit) string { return c.ID }, matches)
	}
	return t, err
}
