package e2b

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
)

// keepAlivePeriod is less than the minute after which many proxies end a quiet stream.
const keepAlivePeriod = 20 * time.Second

type (
	sandboxKey struct{}
	userKey    struct{}
)

// sandboxOf returns nil outside a call into one.
func sandboxOf(ctx context.Context) *sandbox {
	b, _ := ctx.Value(sandboxKey{}).(*sandbox)
	return b
}

// userOf returns the Linux user that a call into a sandbox names, or "".
func userOf(ctx context.Context) string { return ctx.Value(userKey{}).(string) }

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// serveSandbox answers as the daemon in a sandbox does. Without an id, a signature must name one.
func (s *Server) serveSandbox(w http.ResponseWriter, r *http.Request, id string) (err error) {
	b := s.find(id)
	switch {
	case id != "" && b == nil:
		return errGone
	case r.URL.Path == "/files" && r.URL.Query().Has("signature"):
		if b, err = s.signer(r.Method, r.URL.Query()); err != nil {
			return err
		}
	case b == nil || !same(r.Header.Get("X-Access-Token"), b.state().AccessToken):
		return fail(http.StatusUnauthorized, "the call lacks the sandbox's access token, and a signature")
	}
	ctx, leave, err := s.enter(r.Context(), b, s.engine.Admit)
	if err != nil {
		return err
	}
	defer leave()
	defer cutOffWith(ctx, w)()
	user, _, _ := r.BasicAuth()
	s.envd.ServeHTTP(w, r.WithContext(context.WithValue(ctx, userKey{}, cmp.Or(r.URL.Query().Get("username"), user))))
	return nil
}

// plainJSON lets structs stand in for E2B's protobuf messages, which its SDKs send as JSON.
type plainJSON string

func (c plainJSON) Name() string                  { return string(c) }
func (plainJSON) Marshal(v any) ([]byte, error)   { return json.Marshal(v) }
func (plainJSON) Unmarshal(b []byte, v any) error { return json.Unmarshal(b, v) }

var rpcOptions = connect.WithHandlerOptions(
	connect.WithCodec(plainJSON("json")), connect.WithCodec(plainJSON("json; charset=utf-8")),
	connect.WithReadMaxBytes(maxBodyBytes), connect.WithCompression("gzip", nil, nil),
)

type empty struct{}

func (s *Server) rpcError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	f := s.explain(ctx, err)
	return connect.NewError(cmp.Or(rpcCodes[f.Code], connect.CodeInternal), f)
}

func unary[In, Out any](s *Server, method string, handle func(context.Context, *In) (Out, error)) {
	s.envd.Handle(method, connect.NewUnaryHandlerSimple(method, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		return &out, s.rpcError(ctx, err)
	}, rpcOptions))
}

// streaming adds a method with many replies. After the first, idle is sent now and then.
func streaming[In, Out any](s *Server, method string, idle Out, handle func(ctx context.Context, in *In, send func(Out) error) error) {
	s.envd.Handle(method, connect.NewServerStreamHandlerSimple(method, func(ctx context.Context, in *In, stream *connect.ServerStream[Out]) error {
		var mu sync.Mutex
		var pinger sync.WaitGroup
		defer pinger.Wait()
		ended := make(chan struct{})
		defer close(ended)
		send := func(out Out) error {
			mu.Lock()
			defer mu.Unlock()
			return stream.Send(&out)
		}
		ping := sync.OnceFunc(func() {
			pinger.Go(func() {
				for ticks := time.Tick(keepAlivePeriod); ; {
					select {
					case <-ticks:
						_ = send(idle) // a client that left ends the context
					case <-ended:
						return
					}
				}
			})
		})
		return s.rpcError(ctx, handle(ctx, in, func(out Out) error {
			defer ping()
			return send(out)
		}))
	}, rpcOptions))
}
