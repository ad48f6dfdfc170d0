package httpapi

import (
	"context"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
)

// BranchPath is exported, like the other parts of requests, so that huma can
// fill it in where it is embedded.
type BranchPath struct {
	Branch string `path:"branch" doc:"A branch's id, a unique prefix of that, or its name."`
}

type branchFilter struct {
	State api.State `query:"state" enum:"creating,running,suspended,hibernated,resuming,released" doc:"Without one, all but the released."`
	LabelFilter
}

// LabelFilter selects branches.
type LabelFilter struct {
	Labels []string `query:"label,explode" doc:"key=value. A branch must have all of these."`
}

func (f LabelFilter) labels() (map[string]string, error) { return pairs(f.Labels, "a label") }

func pairs(list []string, what string) (map[string]string, error) {
	all := map[string]string{}
	for _, pair := range list {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, api.Errorf(api.CodeInvalidRequest, "%.200q is not %s", pair, what).WithHint("Write key=value.")
		}
		all[key] = value
	}
	return all, nil
}

type branchWith[T any] struct {
	BranchPath
	Body T
}

func (s *server) branchRoutes() {
	route(s, "POST /branches", "spawn", "Start a branch in a new sandbox", func(ctx context.Context, in *body[api.SpawnRequest]) (api.Branch, error) {
		return org(ctx).Spawn(ctx, in.Body)
	})
	route(s, "POST /forks", "fork", "Start new sandboxes at a commit's state", func(ctx context.Context, in *body[api.ForkRequest]) (list api.BranchList, err error) {
		list.Items, err = org(ctx).Fork(ctx, in.Body)
		return list, err
	})
	route(s, "POST /restores", "restore", "Start a branch at a commit's state, in the same sandbox", func(ctx context.Context, in *body[api.RestoreRequest]) (api.Branch, error) {
		return org(ctx).Restore(ctx, in.Body)
	})
	route(s, "GET /branches", "listBranches", "List branches", s.listBranches)
	route(s, "GET /branches/{branch}", "getBranch", "Describe a branch", func(ctx context.Context, in *BranchPath) (api.Branch, error) {
		return org(ctx).Branch(ctx, in.Branch)
	})
	route(s, "PATCH /branches/{branch}", "updateBranch", "Change a branch's policies, without waking it", func(ctx context.Context, in *branchWith[api.Policies]) (api.Branch, error) {
		return org(ctx).Update(ctx, in.Branch, in.Body)
	})
	route(s, "POST /branches/{branch}/resize", "resize", "Grow a running machine, and commit it", func(ctx context.Context, in *branchWith[api.ResizeRequest]) (api.Branch, error) {
		return org(ctx).Resize(ctx, in.Branch, in.Body)
	})
	route(s, "GET /branches/{branch}/refusals", "listRefusals", "List what the egress rules lately refused a machine", func(ctx context.Context, in *BranchPath) (list api.RefusalList, err error) {
		list.Items, err = org(ctx).Refusals(ctx, in.Branch)
		return list, err
	})
	for _, move := range []struct {
		verb             branch.Verb
		pattern, summary string
	}{
		{branch.Suspend, "POST /branches/{branch}/suspend", "Pause a branch, and keep its VM resident"},
		{branch.Resume, "POST /branches/{branch}/resume", "Wake a suspended or hibernated branch"},
		{branch.Hibernate, "POST /branches/{branch}/hibernate", "Commit a branch, and free its VM"},
		{branch.Release, "DELETE /branches/{branch}", "Destroy a branch"},
	} {
		route(s, move.pattern, string(move.verb), move.summary, func(ctx context.Context, in *BranchPath) (api.Branch, error) {
			return org(ctx).Move(ctx, in.Branch, move.verb)
		})
	}
}

func (s *server) listBranches(ctx context.Context, in *branchFilter) (list api.BranchList, err error) {
	labels, err := in.labels()
	if err == nil {
		list.Items, err = org(ctx).Branches(ctx, in.State, labels)
	}
	return list, err
}
