package ramet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// Build builds an image from a Dockerfile and the files of a local folder, of which only those that the
// build needs are sent. progress may be nil. If a step fails, the error is an *api.Error whose Commit can
// be forked.
func (c *Client) Build(ctx context.Context, folder string, req api.BuildRequest, progress func(api.BuildProgress)) (api.Build, error) {
	folder, err := checkLocalFolder(folder, false)
	if err != nil {
		return api.Build{}, err
	}
	return lend[api.Build](ctx, c, loan[api.BuildProgress]{path: route("builds"), request: req, folder: folder, progress: progress})
}

// PruneBuilds removes the cache mounts, and the steps of builds that did not lead to a stored image.
func (c *Client) PruneBuilds(ctx context.Context) (api.Pruned, error) {
	return call[api.Pruned](ctx, c, post(route("builds", "prune"), nil))
}
