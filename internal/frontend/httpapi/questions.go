package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/history"
)

type (
	diffQuery struct {
		RefPath
		From string `query:"from" doc:"A ref, of any branch. By default the machine before the last step."`
		Path string `query:"path" doc:"Only this file or folder."`
		Stat bool   `query:"stat" doc:"Leave the patches out."`
	}
	refWith[T any] struct {
		RefPath
		Body T
	}
	commitSearch struct {
		Metadata []string `query:"metadata,explode" required:"true" doc:"key=value. A commit must have all of these."`
		Ref      string   `query:"ref" doc:"Look only from the root to this."`
	}
)

// questionRoutes are those that are answered from throwaway machines, or by a search.
func (s *server) questionRoutes() {
	route(s, "GET /refs/{ref}/diff", "diff", "Say which files and processes differ from another commit's", func(ctx context.Context, in *diffQuery) (api.Diff, error) {
		return history.Diff(ctx, org(ctx), in.Ref, api.DiffOptions{From: in.From, Path: in.Path, Stat: in.Stat})
	})
	route(s, "GET /refs/{ref}/blame", "blame", "List the commits that changed a file", func(ctx context.Context, in *CommitFile) (api.Blame, error) {
		return history.Blame(ctx, org(ctx), in.Ref, in.Path)
	})
	route(s, "GET /refs/{ref}/trace", "getTrace", "List the programs and system calls of a traced command", func(ctx context.Context, in *RefPath) (api.Trace, error) {
		return history.Trace(ctx, org(ctx), in.Ref)
	})
	route(s, "POST /refs/{ref}/bisect", "bisect", "Find the first commit at which a check fails", func(ctx context.Context, in *refWith[api.BisectRequest]) (api.Bisection, error) {
		return history.Bisect(ctx, org(ctx), in.Ref, in.Body)
	})
	route(s, "POST /branches/{branch}/dry-runs", "dryRun", "Run a command on a throwaway fork, and say what it changed", func(ctx context.Context, in *branchWith[api.DryRunRequest]) (api.DryRun, error) {
		return history.DryRun(ctx, org(ctx), in.Branch, in.Body)
	})
	route(s, "POST /branches/{branch}/races", "race", "Run commands on forks, and keep the first that succeeds", func(ctx context.Context, in *branchWith[api.RaceRequest]) (api.Race, error) {
		return org(ctx).Race(ctx, in.Branch, in.Body)
	})
	route(s, "GET /commits", "findCommits", "List the commits that have some metadata", func(ctx context.Context, in *commitSearch) (list api.CommitList, err error) {
		metadata, err := pairs(in.Metadata, "metadata")
		if err == nil {
			list.Items, err = org(ctx).FindCommits(ctx, in.Ref, metadata)
		}
		return list, err
	})
}
