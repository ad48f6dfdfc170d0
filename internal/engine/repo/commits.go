package repo

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// LiveBranches knows what running branches have done that the catalog does not have yet.
type LiveBranches interface {
	// WithLiveState returns a branch's row with its present state and active time.
	WithLiveState(catalog.Branch) catalog.Branch
	// ResolveNow is Repo.Resolve, after a checkpoint if the ref is a branch with uncommitted work.
	ResolveNow(ctx context.Context, ref string) (Target, error)
}

// Commits answers users' questions about refs, history and tags. It is safe for concurrent use.
type Commits struct {
	repo *Repo
	live LiveBranches
}

// NewCommits returns the Commits of a Repo.
func NewCommits(r *Repo, live LiveBranches) *Commits { return &Commits{repo: r, live: live} }

// Resolve says what a ref names.
func (c *Commits) Resolve(ctx context.Context, ref string) (api.Resolved, error) {
	t, err := c.repo.Resolve(ctx, ref)
	if err != nil {
		return api.Resolved{}, err
	}
	return c.describe(ctx, t)
}

// ResolveNow is Resolve, after a checkpoint if the ref is a branch with uncommitted work.
func (c *Commits) ResolveNow(ctx context.Context, ref string) (api.Resolved, error) {
	t, err := c.live.ResolveNow(ctx, ref)
	if err != nil {
		return api.Resolved{}, err
	}
	return c.describe(ctx, t)
}

func (c *Commits) describe(ctx context.Context, t Target) (api.Resolved, error) {
	t.Commit.RolledBack = t.Undone
	views, err := c.repo.commitViews(ctx, t.Commit)
	if err != nil {
		return api.Resolved{}, err
	}
	resolved := api.Resolved{Commit: views[0]}
	MarkVia(&resolved.Commit, t.Via.ID)
	if t.IsBranch {
		resolved.Branch = new(BranchView(c.live.WithLiveState(t.Via)))
	}
	return resolved, nil
}

// Log lists the commits from the root to a ref. If kind is not empty, it lists only that kind.
func (c *Commits) Log(ctx context.Context, ref string, kind api.Kind) ([]api.Commit, error) {
	t, err := c.repo.Resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	line, err := c.repo.Catalog.History(ctx, t.Commit.ID)
	if err != nil {
		return nil, err
	}
	markUndoneInLine(line)
	if kind != "" {
		line = slices.DeleteFunc(line, func(commit catalog.Commit) bool { return commit.Kind != kind })
	}
	views, err := c.repo.commitViews(ctx, line...)
	for i := range views {
		MarkVia(&views[i], t.Via.ID)
	}
	return views, err
}

// Graph returns every commit and living branch that shares a root with a ref. It leaves out the
// commits that were made before since.
func (c *Commits) Graph(ctx context.Context, ref string, since time.Time) (graph api.Graph, err error) {
	t, err := c.repo.Resolve(ctx, ref)
	if err != nil {
		return graph, err
	}
	commits, rows, err := c.repo.Catalog.Family(ctx, t.Commit.ID, since)
	if err != nil {
		return graph, err
	}
	graph.Branches = make([]api.Branch, len(rows))
	for i, row := range rows {
		graph.Branches[i] = BranchView(c.live.WithLiveState(row))
	}
	markUndoneInGraph(commits, t.Commit.ID)
	graph.Commits, err = c.repo.commitViews(ctx, commits...)
	markViaInLine(graph.Commits, t)
	return graph, err
}

// Find lists the commits that have all of the given metadata, oldest first. It looks in the history
// of ref, or everywhere if ref is empty.
func (c *Commits) Find(ctx context.Context, ref string, metadata map[string]string) ([]api.Commit, error) {
	if len(metadata) == 0 {
		return nil, fault.Invalid("there is no metadata to look for").WithHint("Give at least one key=value.")
	}
	if ref != "" {
		line, err := c.Log(ctx, ref, "")
		return slices.DeleteFunc(line, func(commit api.Commit) bool { return !HasAll(commit.Metadata, metadata) }), err
	}
	found, err := c.repo.Catalog.CommitsWith(ctx, metadata)
	if err != nil {
		return nil, err
	}
	return c.repo.commitViews(ctx, found...)
}

// LastStep describes the last step up to a ref, or the root if there is no step.
func (c *Commits) LastStep(ctx context.Context, ref string) (api.Commit, error) {
	step, err := c.repo.ResolveLastStep(ctx, ref)
	if err != nil {
		return api.Commit{}, err
	}
	return c.repo.CommitView(step), nil
}

// Descends reports whether ancestor is the commit itself, or is in its history.
func (c *Commits) Descends(ctx context.Context, commit, ancestor api.Commit) (bool, error) {
	if ancestor.Depth > commit.Depth {
		return false, nil
	}
	found, err := c.repo.Catalog.Ancestor(ctx, commit.ID, ancestor.Depth)
	return found.ID == ancestor.ID, fault.IgnoreMissing(err)
}

// Tag names a commit. The tag keeps the branch that the ref starts from, for that branch's settings.
// Giving a commit a name that it already has changes only that branch, and a bare id does even that
// only with Force.
func (c *Commits) Tag(ctx context.Context, req api.TagRequest) (api.Tag, error) {
	if err := validate.Tag(req.Name); err != nil {
		return api.Tag{}, err
	}
	t, err := c.live.ResolveNow(ctx, req.Ref)
	if err != nil {
		return api.Tag{}, err
	}
	tag := api.Tag{Name: req.Name, Commit: t.Commit.ID, CreatedAt: time.Now().UTC()}
	if t.Via.ID != t.Commit.Branch {
		tag.Via = t.Via.ID
	}
	if old, err := c.repo.Catalog.Tag(ctx, req.Name); err == nil && old.Commit == tag.Commit {
		isBareID := tag.Via == "" && !t.NamesVia
		if old.Via == tag.Via || isBareID && !req.Force {
			return old, nil
		}
		tag.CreatedAt = old.CreatedAt
		req.Force = true
	}
	err = c.repo.Catalog.PutTag(ctx, tag, req.Force)
	return tag, fault.OfCommit(fault.OfName(err, tag.Name), tag.Commit)
}

// Tags lists the tags.
func (c *Commits) Tags(ctx context.Context) ([]api.Tag, error) {
	tags, err := c.repo.Catalog.Tags(ctx)
	return append([]api.Tag{}, tags...), err
}

// Untag removes a tag.
func (c *Commits) Untag(ctx context.Context, name string) error {
	name = strings.TrimSpace(name)
	missing := api.Errorf(api.CodeNotFound, "no tag is named %.200q", name).WithHint("`ramet tag` lists them.")
	if validate.Name(name) != nil {
		return missing
	}
	return fault.OrMissing(c.repo.Catalog.DeleteTag(ctx, name), missing)
}
