package repo

import (
	"context"
	"errors"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Target is what a ref names.
type Target struct {
	Commit catalog.Commit
	// Via is the branch that the ref started from. For a tag it is the branch that the tag was made from,
	// and for an id the branch that made that commit. A new branch inherits its settings from Via.
	Via catalog.Branch
	// NamesVia says that the ref started from a branch, and not from a commit's id or a tag.
	NamesVia bool
	// IsBranch says that the ref is Via itself, and that Commit is its head.
	IsBranch bool
	// Undone says that a rollback has undone Commit in Via's line of history.
	Undone bool
}

// OnlyMatch returns the one row whose id starts with a prefix. It fails with catalog.ErrNotFound if
// matches is empty.
func OnlyMatch[T any](prefix string, matches []T, idOf func(T) string) (row T, err error) {
	switch len(matches) {
	case 0:
		return row, catalog.ErrNotFound
	case 1:
		return matches[0], nil
	}
	return row, api.Errorf(api.CodeAmbiguousRef, "%q is the start of both %s and %s", prefix, idOf(matches[0]), idOf(matches[1])).
		WithHint("Give more of the id.")
}

// FindBranch finds a branch, released or not, by its id, the start of its id, or its name. It fails
// with catalog.ErrNotFound if there is none.
func (r *Repo) FindBranch(ctx context.Context, ref string) (catalog.Branch, error) {
	if catalog.BranchID.Digits(ref) == 0 {
		if validate.Name(ref) != nil {
			return catalog.Branch{}, catalog.ErrNotFound
		}
		return r.Catalog.BranchByName(ctx, ref)
	}
	matches, err := r.Catalog.BranchesByPrefix(ctx, ref)
	if err != nil {
		return catalog.Branch{}, err
	}
	return OnlyMatch(ref, matches, func(b catalog.Branch) string { return b.ID })
}

// CheckNameIsFree fails if a branch or a tag has the name. It is for refusing a request before
// long work, and reserves nothing.
func (r *Repo) CheckNameIsFree(ctx context.Context, name string) error {
	return fault.OfName(r.Catalog.CheckName(ctx, name), name)
}

// Resolve reads a ref: a commit's id or its start, a tag, a branch, a sandbox or BRANCH@{COMMIT}, and
// then any ~N and ^. A branch stands for its stored head, whatever its machine has done since.
func (r *Repo) Resolve(ctx context.Context, ref string) (Target, error) {
	via, ref, err := cutVia(strings.TrimSpace(ref))
	if err != nil {
		return Target{}, err
	}
	name, suffixes, err := splitRef(ref)
	if err != nil {
		return Target{}, err
	}
	t, err := r.resolveParts(ctx, name, suffixes)
	if err == nil && via != "" {
		t.NamesVia = true
		return r.byWayOf(ctx, t, via)
	}
	return t, fault.OrMissing(err, api.Errorf(api.CodeNotFound, "no commit, tag or branch is named %.200q", name).
		WithHint("`ramet ls` lists the branches, `ramet tag` the tags, and `ramet log BRANCH` the commits."))
}

func (r *Repo) resolveParts(ctx context.Context, name string, suffixes []suffix) (Target, error) {
	t, tagVia, err := r.resolveName(ctx, name)
	if err != nil {
		return t, err
	}
	start := t.Commit
	w := walk{catalog: r.Catalog, at: start}
	for _, s := range suffixes {
		if err := w.follow(ctx, s); err != nil {
			return t, err
		}
	}
	t.Commit = w.at
	t.Undone = w.undone > 0
	if t.NamesVia {
		t.IsBranch = len(suffixes) == 0
		return t, nil
	}
	t.Undone = t.Undone || t.Commit.RolledBack
	t.Via, err = r.Catalog.Branch(ctx, start.Branch)
	if err != nil || tagVia == "" {
		return t, err
	}
	return r.byWayOf(ctx, t, tagVia)
}

// resolveName tries a tag, then a branch or a sandbox, and then the start of a commit's id. It sets
// Via only for a branch or a sandbox. For a tag, it also returns the tag's own Via.
func (r *Repo) resolveName(ctx context.Context, name string) (t Target, tagVia string, err error) {
	if validate.Name(name) == nil {
		tag, err := r.Catalog.Tag(ctx, name)
		if err == nil {
			t.Commit, err = r.Catalog.Commit(ctx, tag.Commit)
			return t, tag.Via, err
		}
		if !errors.Is(err, catalog.ErrNotFound) {
			return t, "", err
		}
	}

	findBranch := r.FindBranch
	if catalog.SandboxID.IsValid(name) {
		findBranch = r.Catalog.NewestInSandbox
	}
	row, err := findBranch(ctx, name)
	if err == nil {
		t, err = r.headOf(ctx, row)
		return t, "", err
	}
	if !errors.Is(err, catalog.ErrNotFound) {
		return t, "", err
	}

	matches, err := r.Catalog.CommitsByPrefix(ctx, strings.ToLower(name))
	if err != nil {
		return t, "", err
	}
	t.Commit, err = OnlyMatch(name, matches, func(c catalog.Commit) string { return c.ID })
	return t, "", err
}

func (r *Repo) headOf(ctx context.Context, row catalog.Branch) (Target, error) {
	switch {
	case row.State == api.StateReleased:
		return Target{}, fault.Released(row.ID)
	case row.Head == "":
		return Target{}, api.Errorf(api.CodeNotFound, "branch %s has no commit yet", row.ID).
			WithHint("Wait for its spawn to finish.")
	}
	head, err := r.Catalog.Head(ctx, row)
	return Target{Commit: head, Via: row, NamesVia: true}, err
}
