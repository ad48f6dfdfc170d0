package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// Cursor is the query parameter that says where to start in numbered frames or events.
type Cursor struct {
	AfterSeq uint64 `query:"after_seq" format:"uint64" doc:"Leaves out every item whose number is this or lower."`
}

// PageSize is the query parameter that limits the length of a page.
type PageSize struct {
	Limit int `query:"limit" default:"1000" minimum:"1" maximum:"1000" doc:"The largest number of items that the page may hold."`
}

type (
	outputPage struct {
		RefPath
		Cursor
		PageSize
	}
	outputStream struct {
		RefPath
		Cursor
		Follow bool `query:"follow" doc:"If the ref is a branch, keeps the stream open for more output until the branch is released."`
	}
)

func (s *server) outputRoutes() {
	sec := s.section("Reading output",
		"What these operations return depends on the ref. For a branch, it is all that the branch and its "+
			"ancestors printed. For a commit of kind `exec`, it is what that command printed, and the numbers "+
			"skip the frames of overlapping commands. For any other commit, it is what was printed since its "+
			"parent.")

	route(sec, operation{
		id:          "getOutput",
		pattern:     "GET /refs/{ref}/output",
		summary:     "Read a page of output",
		description: "Returns the next frames of what a branch, or one commit's command, printed.",
		policy:      policy{page: pageAllowed, placement: ownerOfRef},
	}, func(ctx context.Context, in *outputPage) (api.OutputPage, error) {
		out, err := org(ctx).Streams.Output(ctx, in.Ref)
		if err != nil {
			return api.OutputPage{}, err
		}
		defer out.Close()
		return out.Page(in.AfterSeq, in.Limit)
	})

	lines(sec, operation{
		id:      "streamOutput",
		pattern: "GET /refs/{ref}/output/stream",
		summary: "Stream output",
		description: "Sends what a branch, or one commit's command, printed. The stream ends where the output ends " +
			"now, unless the ref is a branch and `follow` is set.",
		policy: policy{placement: ownerOfRef},
	}, func(ctx context.Context, in *outputStream) (outputRange, error) {
		output, err := org(ctx).Streams.Output(ctx, in.Ref)
		return outputRange{output: output, afterSeq: in.AfterSeq, follow: in.Follow}, err
	})
}
