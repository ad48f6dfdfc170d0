package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

type (
	diffQuery struct {
		RefPath
		From string `query:"from" doc:"The ref to compare with, which may be of any branch. By default it is the machine before the last step."`
		Path string `query:"path" doc:"Compares only this file or folder."`
		Stat bool   `query:"stat" doc:"Leaves the patches out."`
	}
	commitSearch struct {
		Metadata []string `query:"metadata,explode" required:"true" doc:"Metadata, as key=value. It may be repeated, and a commit must have all of them."`
		Ref      string   `query:"ref" doc:"Searches only the commits from the root to this ref."`
	}
)

func (s *server) questionRoutes() {
	sec := s.section("Questions and trials",
		"These operations ask what a step did, or what a command would do. A command in a bisection, a "+
			"dry run or a race has the fields of an exec, except for `shell`, `stdin`, `terminal` and "+
			"`rollback_on_failure`.")

	route(sec, operation{
		id:      "diff",
		pattern: "GET /refs/{ref}/diff",
		summary: "Compare two commits",
		description: "Says which files and processes the ref's last step changed. With `from`, it compares the ref " +
			"with that commit instead.",
		policy: policy{page: pageAllowed, placement: hostForRefCopy},
	}, func(ctx context.Context, in *diffQuery) (api.Diff, error) {
		return org(ctx).History.Diff(ctx, in.Ref, api.DiffOptions{From: in.From, Path: in.Path, Stat: in.Stat})
	})

	route(sec, operation{
		id:          "blame",
		pattern:     "GET /refs/{ref}/blame",
		summary:     "List the commits that changed a file",
		description: "Lists the commits in the ref's history that added, changed or removed a file.",
		policy:      policy{placement: hostForRefCopy},
	}, func(ctx context.Context, in *CommitFile) (api.Blame, error) {
		return org(ctx).History.Blame(ctx, in.Ref, in.Path)
	})

	route(sec, operation{
		id:      "getTrace",
		pattern: "GET /refs/{ref}/trace",
		summary: "Read a command's trace",
		description: "Lists the programs that a commit's command ran and the system calls that it made. The command " +
			"must have been started with `trace`.",
		policy: policy{placement: hostForRefCopy},
	}, func(ctx context.Context, in *RefPath) (api.Trace, error) {
		return org(ctx).History.Trace(ctx, in.Ref)
	})

	route(sec, operation{
		id:      "bisect",
		pattern: "POST /refs/{ref}/bisect",
		summary: "Find the first commit at which a check fails",
		description: "Runs a check on throwaway forks of the commits in the ref's history, to find where it starts to " +
			"fail.",
		policy: policy{placement: hostForRefCopy},
	}, func(ctx context.Context, in *refWith[api.BisectRequest]) (api.Bisection, error) {
		return org(ctx).History.Bisect(ctx, in.Ref, in.Body)
	})

	route(sec, operation{
		id:          "dryRun",
		pattern:     "POST /branches/{branch}/dry-runs",
		summary:     "Try a command without keeping it",
		description: "Runs a command on a throwaway fork of the branch, and says what it changed there.",
	}, func(ctx context.Context, in *branchWith[api.DryRunRequest]) (api.DryRun, error) {
		return org(ctx).History.DryRun(ctx, in.Branch, in.Body)
	})

	route(sec, operation{
		id:      "race",
		pattern: "POST /branches/{branch}/races",
		summary: "Race several commands",
		description: "Runs each command on its own fork of the branch, all at once, and keeps the first that succeeds " +
			"as the branch's head.",
	}, func(ctx context.Context, in *branchWith[api.RaceRequest]) (api.Race, error) {
		return org(ctx).History.Race(ctx, in.Branch, in.Body)
	})

	route(sec, operation{
		id:          "findCommits",
		pattern:     "GET /commits",
		summary:     "Find commits by their metadata",
		description: "Lists the commits that have all of the given metadata.",
	}, func(ctx context.Context, in *commitSearch) (list api.CommitList, err error) {
		metadata, err := parsePairs(in.Metadata, "metadata")
		if err != nil {
			return list, err
		}
		list.Items, err = org(ctx).Commits.Find(ctx, in.Ref, metadata)
		return list, err
	})
}
