package repo

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file turns the catalog's rows into the API's types.

// BranchView describes a branch to users.
func BranchView(b catalog.Branch) api.Branch {
	return api.Branch{
		ID:            b.ID,
		SandboxID:     b.Sandbox,
		Name:          b.Name,
		State:         b.State,
		Reason:        b.Reason,
		Head:          b.Head,
		Base:          b.Base,
		Image:         b.Image.Name,
		Shape:         b.Shape,
		Env:           Overlay(b.Env),
		Labels:        Overlay(b.Labels),
		Network:       b.Network,
		Ports:         append([]api.Port{}, b.Ports...),
		Volumes:       mountViews(b.Attachments),
		IdleMS:        b.Idle.Milliseconds(),
		ExpiresAt:     b.ExpiresAt,
		KeepLast:      b.KeepLast,
		KeepMS:        b.KeepFor.Milliseconds(),
		Throwaway:     b.TrialOf != "",
		Region:        b.Region,
		Host:          b.Host,
		ActiveSeconds: b.Active.Seconds(),
		CreatedAt:     b.CreatedAt,
	}
}

func mountViews(attached []catalog.Attachment) (views []api.VolumeMount) {
	for _, a := range attached {
		views = append(views, api.VolumeMount{Name: a.Name, Path: a.Path, Version: a.Version})
	}
	return views
}

// CommitView describes a commit to users, without its tags.
func (r *Repo) CommitView(c catalog.Commit) api.Commit {
	view := api.Commit{
		ID:          c.ID,
		Branch:      c.Branch,
		Kind:        c.Kind,
		Depth:       c.Depth,
		Message:     c.Message,
		ExecID:      c.ExecID,
		Invocation:  c.Invocation,
		Outcome:     c.Outcome,
		Tags:        []string{},
		Effects:     api.Effects{Connections: c.Connections, Traced: c.Trace != 0, RolledBack: c.RolledBack},
		Metadata:    c.Metadata,
		Undoes:      c.Undoes,
		Desktop:     c.Desktop,
		DiskOnly:    c.DiskOnly(),
		Expired:     c.Expired,
		Uploaded:    r.sharing.Uploads.IsUploaded(c),
		OutputSeq:   c.OutputSeq,
		StoredBytes: c.StoredBytes,
		PauseMS:     float64(c.Pause.Microseconds()) / 1000,
		Shape:       c.Shape,
		Volumes:     mountViews(c.Attachments),
		Fingerprint: c.Fingerprint,
		StartedAt:   c.StartedAt,
		CreatedAt:   c.CreatedAt,
	}
	if c.Parent != "" {
		view.Parent = &c.Parent
	}
	return view
}

// DescribeCommit is CommitView for the commit with a whole id.
func (r *Repo) DescribeCommit(ctx context.Context, id string) (api.Commit, error) {
	c, err := r.Catalog.Commit(ctx, id)
	if err != nil {
		return api.Commit{}, fault.OfCommit(err, id)
	}
	return r.CommitView(c), nil
}

// commitViews describes commits with their tags.
func (r *Repo) commitViews(ctx context.Context, commits ...catalog.Commit) ([]api.Commit, error) {
	tags, err := r.Catalog.Tags(ctx)
	if err != nil {
		return nil, err
	}
	tagsOf := map[string][]string{}
	for _, tag := range tags {
		tagsOf[tag.Commit] = append(tagsOf[tag.Commit], tag.Name)
	}
	views := make([]api.Commit, len(commits))
	for i, c := range commits {
		views[i] = r.CommitView(c)
		views[i].Tags = append(views[i].Tags, tagsOf[c.ID]...)
	}
	return views, nil
}
