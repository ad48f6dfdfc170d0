package httpapi

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
)

func (s *server) desktopRoutes() {
	sec := s.section("Desktop",
		"These operations use the screen, the pointer and the keyboard of a machine that has a display.")

	route(sec, operation{
		id:          "actOnDesktop",
		pattern:     "POST /branches/{branch}/desktop/actions",
		summary:     "Act on the desktop",
		description: "Wakes the branch, uses its pointer or its keyboard, and commits with a screenshot of the result.",
	}, func(ctx context.Context, in *branchWith[api.DesktopRequest]) (api.Commit, error) {
		return org(ctx).Desktops.Act(ctx, in.Branch, in.Body)
	})

	download(sec, operation{
		id:      "getScreen",
		pattern: "GET /branches/{branch}/desktop/screen",
		summary: "Look at the live screen",
		description: "Returns the screen of a running branch as a PNG. It makes no commit, and does not keep the " +
			"branch awake.",
		policy: policy{page: pageAllowed, placement: ownerWithoutWaking},
	}, pngType, func(ctx context.Context, in *BranchPath, w io.Writer) error {
		return org(ctx).Desktops.LiveScreen(ctx, in.Branch, w)
	})

	download(sec, operation{
		id:          "getScreenshot",
		pattern:     "GET /refs/{ref}/screenshot",
		summary:     "Read a commit's screenshot",
		description: "Returns the screenshot of a commit of kind `desktop` as a PNG.",
		policy:      policy{page: pageAllowed},
	}, pngType, func(ctx context.Context, in *RefPath, w io.Writer) error {
		return org(ctx).Desktops.StoredScreen(ctx, in.Ref, w)
	})
}
