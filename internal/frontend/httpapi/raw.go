package httpapi

import (
	"context"
	"crypto/sha256"
	"hash"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/relay"
)

const bytesType = "application/octet-stream"

func binary(mediaType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{mediaType: {Schema: &huma.Schema{Type: "string", Format: "binary"}}}
}

// Upload gives a request's body as a stream.
type Upload struct {
	content io.Reader
	sum     hash.Hash
}

// Resolve implements huma.Resolver.
func (u *Upload) Resolve(ctx huma.Context) []error {
	u.sum = sha256.New()
	u.content = io.TeeReader(ctx.BodyReader(), u.sum)
	return nil
}

// finish reads what is left, and returns a digest of the whole.
func (u *Upload) finish() ([]byte, error) {
	_, err := io.Copy(io.Discard, u.content)
	return u.sum.Sum(nil), err
}

// upload is route for an operation whose In has an Upload.
func upload[In, Out any](s *server, pattern, id, summary string, handle func(context.Context, *In) (Out, error)) {
	route(s, pattern, id, summary, handle)
	for _, op := range operations(s.api.OpenAPI()) {
		if op.OperationID == id { // only now, or huma would read the body itself
			op.RequestBody = &huma.RequestBody{Content: binary(bytesType)}
		}
	}
}

// raw adds an operation that writes its own reply, unless it fails.
func raw[In any](s *server, op huma.Operation, handle func(http.ResponseWriter, *http.Request, *In) error) {
	add(s, op, func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(hc huma.Context) {
			r, w := humago.Unwrap(hc)
			if err := handle(w, r, in); err != nil {
				s.refuse(r.Context(), op.OperationID, err).write(w)
			}
		}}, nil
	})
}

// download adds an operation whose reply is what read writes.
func download[In any](s *server, pattern, id, summary, mediaType string, read func(context.Context, *In, io.Writer) error) {
	op := operation(pattern, id, summary)
	op.Responses = map[string]*huma.Response{"200": {Description: "A failure after the first byte cuts the connection.", Content: binary(mediaType)}}
	raw(s, op, func(w http.ResponseWriter, r *http.Request, in *In) error {
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		out := &relay.Watched{Writer: w}
		err := read(r.Context(), in, out)
		if err != nil && out.Started {
			_ = s.refuse(r.Context(), id, err)        // which logs it
			_ = http.NewResponseController(w).Flush() // or the client might take it for a lost request
			panic(http.ErrAbortHandler)
		}
		return err
	})
}

// tunnel is a connection that was HTTP's.
type tunnel interface {
	net.Conn
	relay.Conn
}

// upgraded adds an operation whose connection becomes a byte stream. open may call
// accept, and fails only before that.
func upgraded[In any](s *server, pattern, id, summary string, open func(ctx context.Context, in *In, accept func() (tunnel, error)) error) {
	op := operation(pattern, id, summary)
	op.Description = "Needs the headers `Connection: Upgrade` and `Upgrade: " + api.StreamProtocol + "`. Send nothing before the reply."
	op.DefaultStatus, op.Responses = http.StatusSwitchingProtocols, map[string]*huma.Response{"101": {Description: "The connection now carries the bytes."}}
	raw(s, op, func(w http.ResponseWriter, r *http.Request, in *In) error {
		if !strings.EqualFold(r.Header.Get("Upgrade"), api.StreamProtocol) {
			return api.Errorf(api.CodeInvalidRequest, "this route is a byte stream").WithHint("%s", op.Description)
		}
		return open(r.Context(), in, func() (tunnel, error) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				return nil, err
			}
			// If this fails, so does the next use.
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+api.StreamProtocol+"\r\n\r\n")
			return conn.(tunnel), nil
		})
	})
}
