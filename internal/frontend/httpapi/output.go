package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

const linesType = "application/x-ndjson"

// Cursor is a place in some output.
type Cursor struct {
	AfterSeq uint64 `query:"after_seq" format:"uint64" doc:"Leave out all up to and including this one."`
}

// PageSize bounds a page.
type PageSize struct {
	Limit int `query:"limit" default:"1000" minimum:"1" maximum:"1000" doc:"The most items that the page holds."`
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
		Follow bool `query:"follow" doc:"If the ref is a branch, wait for more until it is released."`
	}
	execStream struct {
		ExecPath
		Cursor
	}
)

func (s *server) outputRoutes() {
	route(s, "GET /refs/{ref}/output", "getOutput", "Read a page of what a branch, or one commit's command, printed", func(ctx context.Context, in *outputPage) (api.OutputPage, error) {
		out, err := org(ctx).Output(ctx, in.Ref)
		if err != nil {
			return api.OutputPage{}, err
		}
		defer out.Close()
		return out.Page(in.AfterSeq, in.Limit)
	})
	add(s, s.streamOperation("GET /refs/{ref}/output/stream", "streamOutput", "Stream what a branch, or one commit's command, printed"),
		func(ctx context.Context, in *outputStream) (*huma.StreamResponse, error) {
			out, err := org(ctx).Output(ctx, in.Ref)
			return s.stream(out, in.AfterSeq, in.Follow), err
		})
	add(s, s.streamOperation("GET /branches/{branch}/execs/{exec}/stream", "streamExec", "Stream a command's output, and then its result"),
		func(ctx context.Context, in *execStream) (*huma.StreamResponse, error) {
			out, err := org(ctx).ExecOutput(ctx, in.Branch, in.Exec)
			return s.stream(out, in.AfterSeq, true), err
		})
}

func schemaOf[T any](r huma.Registry) *huma.Schema { return r.Schema(reflect.TypeFor[T](), true, "") }

func (s *server) streamOperation(pattern, id, summary string) huma.Operation {
	op := operation(pattern, id, summary)
	op.Description = fmt.Sprintf("The last line has end or error. A stream that stops before it was cut: "+
		"open it again with after_seq at the last frame that it gave. An empty line is a heartbeat, sent every %v.", api.Heartbeat)
	op.Responses = map[string]*huma.Response{"200": {
		Description: "One JSON object on each line.",
		Content:     map[string]*huma.MediaType{linesType: {Schema: schemaOf[api.StreamLine](s.api.OpenAPI().Components.Schemas)}},
	}}
	return op
}

// stream sends out as lines, and closes it.
func (s *server) stream(out *engine.Output, after uint64, follow bool) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(hc huma.Context) {
		defer out.Close()
		_, w := humago.Unwrap(hc)
		w.Header().Set("Content-Type", linesType)
		lines := &lineWriter{w: w}
		_ = lines.send() // the header; the next send fails too
		stopBeating := beat(hc.Context(), func() error { return lines.send(api.StreamLine{}) })
		out.Notice = func(text string) { _ = lines.send(api.StreamLine{Notice: text}) } // the next send fails too
		exec, err := out.Stream(hc.Context(), after, follow, func(frames []api.Frame) error {
			batch := make([]api.StreamLine, len(frames))
			for i := range frames {
				batch[i].Frame = &frames[i]
			}
			return lines.send(batch...)
		})
		stopBeating()
		last := api.StreamLine{End: true, Exec: exec}
		if err != nil {
			last = api.StreamLine{Error: &s.refuse(hc.Context(), hc.Operation().OperationID, err).wireError}
		}
		_ = lines.send(last) // a client that misses it takes the stream for cut
	}}
}

// lineWriter is safe for concurrent use.
type lineWriter struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

func (e *lineWriter) send(lines ...api.StreamLine) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	enc := json.NewEncoder(e.w)
	for _, line := range lines {
		if err := enc.Encode(line); err != nil {
			return err
		}
	}
	return http.NewResponseController(e.w).Flush()
}

// beat sends heartbeats until one fails, or stop is called.
func beat(ctx context.Context, send func() error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		for err := error(nil); err == nil; err = send() {
			select {
			case <-time.After(api.Heartbeat):
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		beating.Wait()
	}
}
