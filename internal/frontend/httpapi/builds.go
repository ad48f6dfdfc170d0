package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

func (s *server) buildRoutes() {
	sec := s.section("Builds", "These operations build images from Dockerfiles, and manage the cache of their steps.")

	lending(sec, operation{
		id:      "build",
		pattern: "GET /builds",
		summary: "Build an image from a Dockerfile",
		description: "Builds and stores an image, and makes a commit of each step. Steps that an earlier build has made " +
			"come from the cache, so the call is safe to repeat. If the client leaves, the build ends, and keeps its finished steps. " +
			"A step that fails gives build_failed, with the commit in which to look.",
		policy: policy{placement: hostWithRoom},
	}, func(ctx context.Context, _ *struct{}, call lendingCall[api.BuildRequest, api.BuildProgress]) (api.Build, error) {
		return org(ctx).Builder.Build(ctx, call.Request, call.Folder, call.Report)
	})

	route(sec, operation{
		id:      "pruneBuilds",
		pattern: "POST /builds/prune",
		summary: "Empty the build cache",
		description: "Removes the cache mounts, and the steps that did not lead to a stored image. " +
			"The next collection frees their bytes. Branches and tags that started from a step stay whole.",
	}, func(ctx context.Context, _ *struct{}) (api.Pruned, error) {
		return org(ctx).BuildCache.Prune(ctx)
	})
}
