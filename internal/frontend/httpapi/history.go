package httpapi

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// RefPath is the path parameter that names a commit.
type RefPath struct {
	Ref string `path:"ref" doc:"A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent."`
}

// refWith is the input of an operation that takes a ref and a JSON body.
type refWith[T any] struct {
	RefPath
	Body T
}

type (
	commitFilter struct {
		RefPath
		Kind api.Kind `query:"kind" enum:"spawn,exec,hibernate,manual,boot,files,desktop,resize,checkpoint,rollback" doc:"Lists only the commits of this kind. By default, all are listed."`
	}
	graphFilter struct {
		RefPath
		Since time.Time `query:"since" doc:"Leaves out the commits that were made before this time, which is in the form of RFC 3339."`
	}
	tagPath struct {
		Name string `path:"name" doc:"The tag's name."`
	}
)

func (s *server) historyRoutes() {
	sec := s.section("History",
		"These operations make, name and list commits. A commit is a whole machine at one instant, and "+
			"never changes.")

	route(sec, operation{
		id:          "commit",
		pattern:     "POST /branches/{branch}/commits",
		summary:     "Commit a branch",
		description: "Commits a branch's machine as it is now. The commit is of kind `manual`.",
		policy:      policy{page: pageAllowed},
	}, func(ctx context.Context, in *branchWith[api.CommitRequest]) (api.Commit, error) {
		return org(ctx).Branches.Commit(ctx, in.Branch, in.Body)
	})

	route(sec, operation{
		id:          "resolve",
		pattern:     "GET /refs/{ref}",
		summary:     "Resolve a ref",
		description: "Returns the commit that a ref names, and also the branch if the ref is a branch.",
		policy:      policy{page: pageAllowed},
	}, func(ctx context.Context, in *RefPath) (api.Resolved, error) {
		return org(ctx).Commits.Resolve(ctx, in.Ref)
	})

	route(sec, operation{
		id:          "listCommits",
		pattern:     "GET /refs/{ref}/commits",
		summary:     "List a ref's history",
		description: "Lists the commits from the root to the ref, oldest first.",
	}, func(ctx context.Context, in *commitFilter) (list api.CommitList, err error) {
		list.Items, err = org(ctx).Commits.Log(ctx, in.Ref, in.Kind)
		return list, err
	})

	route(sec, operation{
		id:          "getGraph",
		pattern:     "GET /refs/{ref}/graph",
		summary:     "Read the graph of commits",
		description: "Lists the commits and the living branches that grew from the same spawn as the ref.",
		policy:      policy{page: pageAllowed},
	}, func(ctx context.Context, in *graphFilter) (api.Graph, error) {
		return org(ctx).Commits.Graph(ctx, in.Ref, in.Since)
	})

	route(sec, operation{
		id:      "tag",
		pattern: "POST /tags",
		summary: "Tag a commit",
		description: "Gives a commit a name, which keeps the commit, its ancestors and their output from being " +
			"collected.",
	}, func(ctx context.Context, in *body[api.TagRequest]) (api.Tag, error) {
		return org(ctx).Commits.Tag(ctx, in.Body)
	})

	route(sec, operation{
		id:          "listTags",
		pattern:     "GET /tags",
		summary:     "List tags",
		description: "Lists the org's tags, sorted by name.",
		policy:      policy{page: pageAllowed},
	}, func(ctx context.Context, _ *struct{}) (list api.TagList, err error) {
		list.Items, err = org(ctx).Commits.Tags(ctx)
		return list, err
	})

	action(sec, operation{
		id:          "untag",
		pattern:     "DELETE /tags/{name}",
		summary:     "Remove a tag",
		description: "Removes a tag. Its commits can then be collected, unless something else keeps them.",
	}, func(ctx context.Context, in *tagPath) error {
		return org(ctx).Commits.Untag(ctx, in.Name)
	})
}
