package httpapi

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// RefPath names a commit.
type RefPath struct {
	Ref string `path:"ref" doc:"A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent."`
}

type (
	newCommit struct {
		BranchPath
		Body api.CommitRequest
	}
	commitFilter struct {
		RefPath
		Kind api.Kind `query:"kind" enum:"spawn,exec,hibernate,manual,boot,files,desktop,resize,checkpoint,rollback" doc:"Without one, all."`
	}
	graphFilter struct {
		RefPath
		Since time.Time `query:"since" doc:"Leave out the commits that were made before this time."`
	}
	tagPath struct {
		Name string `path:"name" doc:"A tag's name."`
	}
)

func (s *server) historyRoutes() {
	s.questionRoutes()
	route(s, "POST /branches/{branch}/commits", "commit", "Commit a branch as it is now", func(ctx context.Context, in *newCommit) (api.Commit, error) {
		return org(ctx).Commit(ctx, in.Branch, in.Body)
	})
	route(s, "GET /refs/{ref}", "resolve", "Say what a ref names", func(ctx context.Context, in *RefPath) (api.Resolved, error) {
		return org(ctx).Resolve(ctx, in.Ref)
	})
	route(s, "GET /refs/{ref}/commits", "listCommits", "List the commits from the root to a ref", func(ctx context.Context, in *commitFilter) (list api.CommitList, err error) {
		list.Items, err = org(ctx).Log(ctx, in.Ref, in.Kind)
		return list, err
	})
	route(s, "GET /refs/{ref}/graph", "getGraph", "List all that shares a root with a ref", func(ctx context.Context, in *graphFilter) (api.Graph, error) {
		return org(ctx).Graph(ctx, in.Ref, in.Since)
	})
	route(s, "POST /tags", "tag", "Name a commit, and keep it", func(ctx context.Context, in *body[api.TagRequest]) (api.Tag, error) {
		return org(ctx).Tag(ctx, in.Body)
	})
	route(s, "GET /tags", "listTags", "List tags", func(ctx context.Context, _ *struct{}) (list api.TagList, err error) {
		list.Items, err = org(ctx).Tags(ctx)
		return list, err
	})
	action(s, "DELETE /tags/{name}", "untag", "Remove a tag", func(ctx context.Context, in *tagPath) error {
		return org(ctx).Untag(ctx, in.Name)
	})
}
