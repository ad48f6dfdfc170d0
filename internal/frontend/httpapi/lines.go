package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/runner"
)

const linesType = "application/x-ndjson"

// outputRange is the part of some output that a stream sends.
type outputRange struct {
	output   *runner.Output
	afterSeq uint64
	// follow keeps the stream open for output that does not exist yet.
	follow bool
}

// lines adds an operation whose reply is a stream of output, with one api.StreamLine on each line.
// The stream closes the output that open returns.
func lines[In any](sec section, op operation, open func(context.Context, *In) (outputRange, error)) {
	s := sec.server
	line := schemaOf[api.StreamLine](s.api.OpenAPI().Components.Schemas)
	spec := huma.Operation{Responses: map[string]*huma.Response{"200": {
		Description: "Each line is one JSON object, and the last has `end` or `error`.",
		Content:     map[string]*huma.MediaType{linesType: {Schema: line}},
	}}}
	add(sec, op, spec, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		part, err := open(ctx, in)
		if err != nil {
			return nil, err
		}
		return &huma.StreamResponse{Body: func(hc huma.Context) {
			defer part.output.Close()
			_, w := humago.Unwrap(hc)
			s.streamOutput(hc.Context(), w, op.id, part)
		}}, nil
	})
}

// streamOutput writes the whole reply. It checks only the writes of frames: once a write has
// failed, every later one fails too, and a client that gets no last line knows that it was cut off.
func (s *server) streamOutput(ctx context.Context, w http.ResponseWriter, operationID string, part outputRange) {
	w.Header().Set("Content-Type", linesType)
	client := &lineWriter{reply: w}
	// Sending no lines flushes the header.
	_ = client.send()

	stopHeartbeats := sendHeartbeats(ctx, func() error { return client.send(api.StreamLine{}) })
	part.output.Notice = func(text string) { _ = client.send(api.StreamLine{Notice: text}) }
	exec, err := part.output.Stream(ctx, part.afterSeq, part.follow, client.sendFrames)
	stopHeartbeats()

	last := api.StreamLine{End: true, Exec: exec}
	if err != nil {
		last = api.StreamLine{Error: &s.failureOf(ctx, operationID, err).wireError}
	}
	_ = client.send(last)
}

// lineWriter sends the lines of a stream. It is safe for concurrent use.
type lineWriter struct {
	// mu guards reply.
	mu    sync.Mutex
	reply http.ResponseWriter
}

// send writes the lines and flushes them to the client.
func (w *lineWriter) send(batch ...api.StreamLine) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	encoder := json.NewEncoder(w.reply)
	for _, line := range batch {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	return http.NewResponseController(w.reply).Flush()
}

func (w *lineWriter) sendFrames(frames []api.Frame) error {
	batch := make([]api.StreamLine, len(frames))
	for i := range frames {
		batch[i].Frame = &frames[i]
	}
	return w.send(batch...)
}

// sendHeartbeats calls send at every api.Heartbeat until it fails, ctx ends or stop is called.
// stop waits for a send that is under way.
func sendHeartbeats(ctx context.Context, send func() error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() {
		for {
			select {
			case <-time.After(api.Heartbeat):
			case <-ctx.Done():
				return
			}
			if err := send(); err != nil {
				return
			}
		}
	})
	return func() {
		cancel()
		sender.Wait()
	}
}
