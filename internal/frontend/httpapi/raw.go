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

// This file adds the operations whose request or reply is a stream of bytes and not JSON.

const (
	bytesType = "application/octet-stream"
	pngType   = "image/png"
	tarType   = "application/x-tar"
)

// binaryContent describes a body of raw bytes for the OpenAPI file.
func binaryContent(mediaType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{mediaType: {Schema: &huma.Schema{Type: "string", Format: "binary"}}}
}

// Upload, embedded in an input, gives the handler the request's body as a stream of any length.
type Upload struct {
	content io.Reader
	// digest hashes all that has been read from content.
	digest hash.Hash
}

// Resolve implements huma.Resolver.
func (u *Upload) Resolve(ctx huma.Context) []error {
	u.digest = sha256.New()
	u.content = io.TeeReader(ctx.BodyReader(), u.digest)
	return nil
}

// digestContent reads the rest of the body, and returns a hash of the whole of it.
func (u *Upload) digestContent() ([]byte, error) {
	_, err := io.Copy(io.Discard, u.content)
	return u.digest.Sum(nil), err
}

// upload adds an operation whose input embeds Upload, and whose reply is JSON.
func upload[In, Out any](sec section, op operation, handle func(context.Context, *In) (Out, error)) {
	spec := route(sec, op, handle)
	// If the body were described before the registration, huma would read it itself.
	spec.RequestBody = &huma.RequestBody{Content: binaryContent(bytesType)}
}

// raw adds an operation whose handler writes the reply itself, which spec describes. The handler
// may return an error only if it has written nothing. Idempotency keys have no effect on it.
func raw[In any](sec section, op operation, spec huma.Operation, handle func(http.ResponseWriter, *http.Request, *In) error) {
	op.policy.idempotency = ignoresKey
	add(sec, op, spec, func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(hc huma.Context) {
			r, w := humago.Unwrap(hc)
			if err := handle(w, r, in); err != nil {
				sec.server.failureOf(r.Context(), op.id, err).write(w)
			}
		}}, nil
	})
}

// download adds an operation whose reply is the bytes that handle writes.
func download[In any](sec section, op operation, mediaType string, handle func(context.Context, *In, io.Writer) error) {
	spec := huma.Operation{Responses: map[string]*huma.Response{"200": {
		Description: "A failure after the first byte cuts the connection.",
		Content:     binaryContent(mediaType),
	}}}
	raw(sec, op, spec, func(w http.ResponseWriter, r *http.Request, in *In) error {
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		out := &relay.Watched{Writer: w}
		err := handle(r.Context(), in, out)
		if err != nil && out.Started {
			// It is too late to send the error, but failureOf still logs an unexpected one.
			_ = sec.server.failureOf(r.Context(), op.id, err)
			// A client that got no byte at all would think that its request was lost.
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
		return err
	})
}

// tunnel is a client's connection, taken over from the HTTP server.
type tunnel interface {
	net.Conn
	relay.Conn
}

// acceptFunc sends the reply 101 and takes over the client's connection.
type acceptFunc func() (tunnel, error)

const upgradeHint = "Needs the headers `Connection: Upgrade` and `Upgrade: " + api.StreamProtocol + "`. " +
	"Send nothing before the reply."

// byteStream adds an operation whose connection becomes a two-way stream of bytes. The handler
// calls accept when it is ready, and must not return an error once that has succeeded.
func byteStream[In any](sec section, op operation, handle func(context.Context, *In, acceptFunc) error) {
	op.description += " Send the headers `Connection: Upgrade` and `Upgrade: " + api.StreamProtocol + "`, " +
		"and send nothing more before the reply."
	spec := huma.Operation{
		DefaultStatus: http.StatusSwitchingProtocols,
		Responses: map[string]*huma.Response{"101": {
			Description: "The connection now carries the bytes, and either side may end its writing first.",
		}},
	}
	raw(sec, op, spec, func(w http.ResponseWriter, r *http.Request, in *In) error {
		if !strings.EqualFold(r.Header.Get("Upgrade"), api.StreamProtocol) {
			return api.Errorf(api.CodeInvalidRequest, "this route is a byte stream").WithHint("%s", upgradeHint)
		}
		return handle(r.Context(), in, func() (tunnel, error) { return switchProtocols(w) })
	})
}

func switchProtocols(w http.ResponseWriter) (tunnel, error) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	// If this write fails, the handler's first use of the connection fails too.
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n"+
		"Connection: Upgrade\r\n"+
		"Upgrade: "+api.StreamProtocol+"\r\n\r\n")
	return conn.(tunnel), nil
}
