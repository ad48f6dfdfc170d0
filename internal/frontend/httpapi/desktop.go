package httpapi

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
)

const pngType = "image/png"

func (s *server) desktopRoutes() {
	route(s, "POST /branches/{branch}/desktop/actions", "actOnDesktop", "Use the pointer or the keyboard, take a screenshot, and commit",
		func(ctx context.Context, in *branchWith[api.DesktopRequest]) (api.Commit, error) {
			return org(ctx).ActOnDesktop(ctx, in.Branch, in.Body)
		})
	download(s, "GET /branches/{branch}/desktop/screen", "getScreen", "Look at a running branch's screen, without a commit and without keeping it awake", pngType,
		func(ctx context.Context, in *BranchPath, w io.Writer) error {
			return org(ctx).Screen(ctx, in.Branch, w)
		})
	download(s, "GET /refs/{ref}/screenshot", "getScreenshot", "Read the screenshot of a commit of kind desktop", pngType,
		func(ctx context.Context, in *RefPath, w io.Writer) error { return org(ctx).Screenshot(ctx, in.Ref, w) })
}
