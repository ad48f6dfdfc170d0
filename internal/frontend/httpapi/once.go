package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"github.com/ramet-vm/ramet/internal/engine"
)

const keyHeader = "Idempotency-Key"

var (
	// ownKeys are the operations that need no receipt, since what they make holds the key.
	ownKeys = []string{"startExec", "createKey", "createWebhook", "stop"}
	// volatile are those whose effect is only on a running VM.
	volatile = []string{"suspend", "resume", "signalExec", "resizeTerminal", "writeStdin", "closeStdin", "updateHost"}
)

type requestKey struct{}

// once calls handle at most once for a request's idempotency key.
func once[In, Out any](ctx context.Context, operation string, in *In, handle func(context.Context, *In) (Out, error)) (Out, error) {
	r := ctx.Value(requestKey{}).(*http.Request)
	call := engine.Call{Key: r.Header.Get(keyHeader), Volatile: slices.Contains(volatile, operation)}
	if call.Key == "" || r.Method == http.MethodGet || slices.Contains(ownKeys, operation) {
		return handle(ctx, in)
	}
	// JSON evens out how a body is written, and the URL has the bytes that JSON cannot hold.
	digest := sha256.New()
	digest.Write(fmt.Appendf(nil, "%s %q %s\n", operation, r.URL.Path, r.URL.Query().Encode()))
	if field := reflect.ValueOf(in).Elem().FieldByNameFunc(func(name string) bool { return name == "Body" || name == "RawBody" }); field.IsValid() {
		_ = json.NewEncoder(digest).Encode(field.Interface()) // it came as JSON or bytes
	}
	call.Digest = digest.Sum(nil)
	if u, ok := any(in).(interface{ finish() ([]byte, error) }); ok {
		call.Content = u.finish
	}
	return engine.Once(ctx, org(ctx), call, func(ctx context.Context) (Out, error) { return handle(ctx, in) })
}
