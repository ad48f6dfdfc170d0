package ramet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// Act does one action on a branch's desktop, waking it if need be. The commit that
// it returns has the screen after the action, which Screenshot reads.
func (c *Client) Act(ctx context.Context, branch Ref, req api.DesktopRequest) (api.Commit, error) {
	if err := checkMaps(req.Metadata); err != nil {
		return api.Commit{}, err
	}
	if err := checkUTF8(req.Text, req.Keys, req.Hold); err != nil {
		return api.Commit{}, err
	}
	return call[api.Commit](ctx, c, post(route("branches", branch, "desktop", "actions"), req))
}

// Screenshot returns the PNG of a commit that Act made. A branch stands for its
// head, and not for its screen now.
func (c *Client) Screenshot(ctx context.Context, commit Ref) ([]byte, error) {
	return call[[]byte](ctx, c, get(route("refs", commit, "screenshot")))
}

// Screen returns a running branch's screen as a PNG. It makes no commit, and
// neither wakes the branch nor keeps it awake.
func (c *Client) Screen(ctx context.Context, branch Ref) ([]byte, error) {
	return call[[]byte](ctx, c, get(route("branches", branch, "desktop", "screen")))
}
