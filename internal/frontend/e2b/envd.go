package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/ramet-vm/ramet/internal/relay"
)

const (
	// keepAlivePeriod is less than the minute after which many proxies end a quiet stream.
	keepAlivePeriod = 20 * time.Second
	// maxMessageBytes has room for 16 MiB in base64. docs/reference/e2b.md states that limit.
	maxMessageBytes = 22 << 20
)

var errNoToken = fail(http.StatusUnauthorized,
	"the call lacks the sandbox's access token, and a signature. Connect to the sandbox to get a token.")

// These are keys for the context of a call into a sandbox.
type (
	sandboxKey struct{}
	userKey    struct{}
)

// sandboxOf returns the sandbox that a call is into, or nil for a call of the REST API.
func sandboxOf(ctx context.Context) *sandbox {
	sb, _ := ctx.Value(sandboxKey{}).(*sandbox)
	return sb
}

// userOf returns the Linux user that a call of envd names, or "" if it names none.
func userOf(ctx context.Context) string { return ctx.Value(userKey{}).(string) }

// serveEnvd answers a request as envd would. sandboxID may be empty if the URL is signed.
func (s *Server) serveEnvd(w http.ResponseWriter, r *http.Request, sandboxID string) error {
	sb, holder, err := s.authenticateEnvd(r, sandboxID)
	if err != nil {
		return err
	}
	ctx, leave, err := s.enter(r.Context(), sb, func(ctx context.Context) (context.Context, func(), error) {
		return s.gate.EnterLimited(ctx, holder.Key)
	})
	if err != nil {
		return err
	}
	defer leave()
	stop := relay.CutOffAfter(ctx, w, nil)
	defer stop()

	basicUser, _, _ := r.BasicAuth()
	user := cmp.Or(r.URL.Query().Get("username"), basicUser)
	s.envd.ServeHTTP(w, r.WithContext(context.WithValue(ctx, userKey{}, user)))
	return nil
}

// authenticateEnvd returns the sandbox and the grant whose access token the request has, or was signed
// with. The grant's key may have been revoked.
func (s *Server) authenticateEnvd(r *http.Request, sandboxID string) (*sandbox, grant, error) {
	sb := s.sandboxes.find(sandboxID)
	switch {
	case sandboxID != "" && sb == nil:
		return nil, grant{}, errNotRunning
	case isSigned(r):
		return s.signerOf(r.Method, r.URL.Query())
	case sb == nil:
		return nil, grant{}, errNoToken
	}
	rec := sb.currentRecord()
	holder, found := rec.findGrant(func(g grant) bool { return equalSecrets(r.Header.Get("X-Access-Token"), g.AccessToken) })
	if !found {
		return nil, grant{}, errNoToken
	}
	return sb, holder, nil
}

// jsonCodec lets plain structs stand in for E2B's protobuf messages, which its SDKs send as JSON.
// Its value is the subtype of the Content-Type that it serves.
type jsonCodec string

func (c jsonCodec) Name() string                  { return string(c) }
func (jsonCodec) Marshal(v any) ([]byte, error)   { return json.Marshal(v) }
func (jsonCodec) Unmarshal(b []byte, v any) error { return relay.UnmarshalBody(b, v) }

var rpcOptions = connect.WithHandlerOptions(
	connect.WithCodec(jsonCodec("json")),
	connect.WithCodec(jsonCodec("json; charset=utf-8")),
	connect.WithReadMaxBytes(maxMessageBytes),
	// The nil functions turn gzip off.
	connect.WithCompression("gzip", nil, nil),
)

// object is a JSON object, for a reply that is too small to need a type.
type object = map[string]any

// unary adds a method of envd that has one reply.
func unary[In, Out any](s *Server, method string, handle func(context.Context, *In) (Out, error)) {
	serve := func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		return &out, s.rpcError(ctx, err)
	}
	s.envd.Handle(method, connect.NewUnaryHandlerSimple(method, serve, rpcOptions))
}

// sendFunc sends one reply of a stream.
type sendFunc func(object) error

// streaming adds a method of envd that has a stream of replies. Once the handler has sent its
// first reply, keepAlive is also sent at every keepAlivePeriod.
func streaming[In any](s *Server, method string, keepAlive object, handle func(context.Context, *In, sendFunc) error) {
	serve := func(ctx context.Context, in *In, stream *connect.ServerStream[object]) error {
		replies := &replyStream{stream: stream, keepAlive: keepAlive, closed: make(chan struct{})}
		defer replies.close()
		return s.rpcError(ctx, handle(ctx, in, replies.send))
	}
	s.envd.Handle(method, connect.NewServerStreamHandlerSimple(method, serve, rpcOptions))
}

// replyStream sends a handler's replies, with keep-alives between them.
type replyStream struct {
	// mu guards stream.
	mu     sync.Mutex
	stream *connect.ServerStream[object]

	keepAlive   object
	startPinger sync.Once
	pinger      sync.WaitGroup
	closed      chan struct{}
}

func (r *replyStream) send(message object) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.startPinger.Do(func() { r.pinger.Go(r.sendKeepAlives) })
	return r.stream.Send(&message)
}

func (r *replyStream) sendKeepAlives() {
	ticks := time.Tick(keepAlivePeriod)
	for {
		select {
		case <-ticks:
			// If the client has left, the handler learns that from its context.
			_ = r.send(r.keepAlive)
		case <-r.closed:
			return
		}
	}
}

// close ends the keep-alives, and waits for one that is being sent.
func (r *replyStream) close() {
	close(r.closed)
	r.pinger.Wait()
}
