package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"

	"github.com/ramet-vm/ramet/internal/engine/idempotency"
)

const idempotencyHeader = "Idempotency-Key"

type requestKey struct{}

// withRequest stores the request in the context, because huma gives a handler only the context.
func withRequest(ctx context.Context, r *http.Request) context.Context {
	return context.WithValue(ctx, requestKey{}, r)
}

// keepsReceipt reports whether the server stores the reply to a request that has this method and
// an idempotency key.
func (p policy) keepsReceipt(method string) bool {
	return method != http.MethodGet && (p.idempotency == durableReceipt || p.idempotency == memoryReceipt)
}

// once calls handle, unless the request repeats an earlier one with the same idempotency key.
// A repeat gets the earlier request's result.
func once[In, Out any](
	ctx context.Context, op operation, in *In, handle func(context.Context, *In) (Out, error),
) (Out, error) {
	r := ctx.Value(requestKey{}).(*http.Request)
	key := r.Header.Get(idempotencyHeader)
	if key == "" || !op.policy.keepsReceipt(r.Method) {
		return handle(ctx, in)
	}
	call := idempotency.Call{
		Key:      key,
		Digest:   digestRequest(op.id, r, in),
		Volatile: op.policy.idempotency == memoryReceipt,
	}
	if upload, ok := any(in).(interface{ digestContent() ([]byte, error) }); ok {
		call.Content = upload.digestContent
	}
	return idempotency.Once(ctx, org(ctx).Idempotency, call, func(ctx context.Context) (Out, error) { return handle(ctx, in) })
}

// digestRequest returns a hash of everything that a request asks for, except an upload's content.
// in points to the handler's input. Receipts store the hash, so its form must not change.
func digestRequest(operationID string, r *http.Request, in any) []byte {
	digest := sha256.New()
	// The parameters come from the URL, since JSON cannot hold a file name that is not UTF-8.
	digest.Write(fmt.Appendf(nil, "%s %q %s\n", operationID, r.URL.Path, r.URL.Query().Encode()))

	isBody := func(field string) bool { return field == "Body" || field == "RawBody" }
	if parsed := reflect.ValueOf(in).Elem().FieldByNameFunc(isBody); parsed.IsValid() {
		// Encoding the parsed body again makes its spacing and the order of its fields irrelevant.
		// That cannot fail, since the body arrived as JSON or as plain bytes.
		_ = json.NewEncoder(digest).Encode(parsed.Interface())
	}
	return digest.Sum(nil)
}
