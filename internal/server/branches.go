package server

import (
	"context"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/branch"
)

// BranchPath is exported, like the other parts of requests, so that huma can
// fill it in where it is embedded.
type BranchPath struct {
	Branch string `path:"branch" doc:"A branch's id, a unique prefix of that, or its name."`
}

type branchFilter struct {
	State  api.State `query:"state" enum:"creating,running,suspended,hibernated,resuming,released" doc:"Without one, all but the released."`
	Labels []string  `query:"label,explode" doc:"key=value. A branch must have all of these."`
}

func (s *server) branchRoutes() {
	route(s, "POST /branches", "spawn", "Start a branch in a new sandbox", func(ctx context.Context, in *body[api.SpawnRequest]) (api.Branch, error) {
		return s.Org.Spawn(ctx, in.Body)
	})
	route(s, "POST /forks", "fork", "Start new sandboxes at a commit's state", func(ctx context.Context, in *body[api.ForkRequest]) (list api.BranchList, err error) {
		list.Items, err = s.Org.Fork(ctx, in.Body)
		return list, err
	})
	route(s, "POST /restores", "restore", "Start a branch at a commit's state, in the same sandbox", func(ctx context.Context, in *body[api.RestoreRequest]) (api.Branch, error) {
		return s.Org.Restore(ctx, in.Body)
	})
	route(s, "GET /branches", "listBranches", "List branches", s.listBranches)
	route(s, "GET /branches/{branch}", "getBranch", "Describe a branch", func(ctx context.Context, in *BranchPath) (api.Branch, error) {
		return s.Org.Branch(ctx, in.Branch)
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
			return s.Org.Move(ctx, in.Branch, move.verb)
		})
	}
}

func (s *server) listBranches(ctx context.Context, in *branchFilter) (list api.BranchList, err error) {
	labels := map[string]string{}
	for _, pair := range in.Labels {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return list, api.Errorf(api.CodeInvalidRequest, "%.200q is not a label", pair).WithHint("Write key=value.")
		}
		labels[key] = value
	}
	list.Items, err = s.Org.Branches(ctx, in.State, labels)
	return list, err
}
