package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

func (e *Engine) commitView(c catalog.Commit, tags []string) api.Commit {
	view := api.Commit{
		ID: c.ID, Branch: c.Branch, Kind: c.Kind, Depth: c.Depth, Message: c.Message,
		ExecID: c.ExecID, Invocation: c.Invocation, Outcome: c.Outcome, Tags: append([]string{}, tags...),
		Effects: api.Effects{Connections: c.Connections, Traced: c.Trace != 0, RolledBack: c.RolledBack}, Metadata: c.Metadata,
		Undoes: c.Undoes, Desktop: c.Desktop, DiskOnly: c.DiskOnly(),
		Expired: c.Expired, OutputSeq: c.OutputSeq, StoredBytes: c.StoredBytes, PauseMS: float64(c.Pause.Microseconds()) / 1000,
		Shape: c.Shape, Fingerprint: c.Fingerprint, StartedAt: c.StartedAt, CreatedAt: c.CreatedAt,
	}
	if e.fleet != nil {
		view.Uploaded = new(c.OnlyOn == "")
	}
	if c.Parent != "" {
		view.Parent = &c.Parent
	}
	return view
}

// commitViews describes commits, with their tags.
func (o *Org) commitViews(ctx context.Context, commits ...catalog.Commit) ([]api.Commit, error) {
	tags, err := o.catalog.Tags(ctx)
	names := map[string][]string{}
	for _, tag := range tags {
		names[tag.Commit] = append(names[tag.Commit], tag.Name)
	}
	views := make([]api.Commit, len(commits))
	for i, c := range commits {
		views[i] = o.commitView(c, names[c.ID])
	}
	return views, err
}

// Commit commits a branch as it is now.
func (o *Org) Commit(ctx context.Context, ref string, req api.CommitRequest) (api.Commit, error) {
	a, err := o.living(ctx, ref)
	if err != nil {
		return api.Commit{}, err
	}
	defer a.done()
	if err := cmp.Or(checkMetadata(req.Metadata), o.checkQuota()); err != nil {
		return api.Commit{}, err
	}
	t := &task{message: req.Message, metadata: req.Metadata}
	if err := a.ask(context.WithoutCancel(ctx), branch.Commit, t); err != nil {
		return api.Commit{}, err
	}
	return o.commitView(t.commit, nil), nil
}

// Resolve says what a ref names.
func (o *Org) Resolve(ctx context.Context, ref string) (api.Resolved, error) {
	t, err := o.resolve(ctx, ref)
	if err != nil {
		return api.Resolved{}, err
	}
	return o.describeTarget(ctx, t)
}

func (o *Org) describeTarget(ctx context.Context, t target) (r api.Resolved, err error) {
	if t.isBranch {
		r.Branch = new(branchView(o.present(t.via)))
	}
	t.commit.RolledBack = t.undone
	views, err := o.commitViews(ctx, t.commit)
	r.Commit = views[0]
	return r, err
}

// Log lists the commits from the root to ref: those of a kind, or all if it is empty.
func (o *Org) Log(ctx context.Context, ref string, kind api.Kind) ([]api.Commit, error) {
	t, err := o.resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	commits, err := o.catalog.History(ctx, t.commit.ID)
	if err != nil {
		return nil, err
	}
	markUndoneInLine(commits)
	return o.commitViews(ctx, slices.DeleteFunc(commits, func(c catalog.Commit) bool { return kind != "" && c.Kind != kind })...)
}

// Graph returns every commit and living branch that shares a root with ref,
// but for the commits from before since.
func (o *Org) Graph(ctx context.Context, ref string, since time.Time) (g api.Graph, err error) {
	t, err := o.resolve(ctx, ref)
	if err != nil {
		return g, err
	}
	commits, rows, err := o.catalog.Family(ctx, t.commit.ID, since)
	if err != nil {
		return g, err
	}
	g.Branches = make([]api.Branch, len(rows))
	for i, row := range rows {
		g.Branches[i] = branchView(o.present(row))
	}
	markUndoneInGraph(commits, t.commit.ID)
	g.Commits, err = o.commitViews(ctx, commits...)
	return g, err
}

// FindCommits lists those that have all of some metadata, oldest first: in the
// history of ref or, if that is empty, anywhere.
func (o *Org) FindCommits(ctx context.Context, ref string, metadata map[string]string) ([]api.Commit, error) {
	if len(metadata) == 0 {
		return nil, invalid("there is no metadata to look for").WithHint("Give at least one key=value.")
	}
	if ref != "" {
		line, err := o.Log(ctx, ref, "")
		return slices.DeleteFunc(line, func(c api.Commit) bool { return !hasLabels(c.Metadata, metadata) }), err
	}
	found, err := o.catalog.CommitsWith(ctx, metadata)
	if err != nil {
		return nil, err
	}
	return o.commitViews(ctx, found...)
}

// CheckTag refuses a name that no tag can have.
func CheckTag(name string) error {
	if name == defaultImage {
		return invalid("%q names the default image", name).WithHint("Choose another name.")
	}
	return checkName(name)
}

// Tag names a commit. Giving it a name that it has changes nothing.
func (o *Org) Tag(ctx context.Context, req api.TagRequest) (api.Tag, error) {
	if err := CheckTag(req.Name); err != nil {
		return api.Tag{}, err
	}
	t, err := o.resolveNow(ctx, req.Ref)
	if err != nil {
		return api.Tag{}, err
	}
	if tag, err := o.catalog.Tag(ctx, req.Name); err == nil && tag.Commit == t.commit.ID {
		return tag, nil
	}
	tag := api.Tag{Name: req.Name, Commit: t.commit.ID, CreatedAt: time.Now().UTC()}
	return tag, explainNaming(o.catalog.PutTag(ctx, tag, req.Force), tag.Name, tag.Commit)
}

// Tags lists the tags.
func (o *Org) Tags(ctx context.Context) ([]api.Tag, error) {
	tags, err := o.catalog.Tags(ctx)
	return append([]api.Tag{}, tags...), err
}

// Untag removes a tag.
func (o *Org) Untag(ctx context.Context, name string) error {
	err := catalog.ErrNotFound
	if name = strings.TrimSpace(name); checkName(name) == nil {
		err = o.catalog.DeleteTag(ctx, name)
	}
	return orMissing(err, api.Errorf(api.CodeNotFound, "no tag is named %.200q", name).WithHint("`ramet tag` lists them."))
}
