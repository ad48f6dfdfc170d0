// Package caller carries in a context what the engine's parts need to know about whoever made a
// call. A context that has no caller counts as the operator's, and so does the engine's own work.
package caller

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

type contextKey struct{}

type identity struct {
	key    api.Key
	cutOff context.CancelCauseFunc
}

// With returns a context for a call that was made with a key, which is zero for the operator.
// cutOff ends the call, and with it the client's connection.
func With(ctx context.Context, key api.Key, cutOff context.CancelCauseFunc) context.Context {
	return context.WithValue(ctx, contextKey{}, identity{key: key, cutOff: cutOff})
}

func of(ctx context.Context) identity {
	who, _ := ctx.Value(contextKey{}).(identity)
	return who
}

// IsOperator reports whether the call was made without an API key.
func IsOperator(ctx context.Context) bool { return of(ctx).key.ID == "" }

// KeyID returns the id of the call's API key, or "" for the operator.
func KeyID(ctx context.Context) string { return of(ctx).key.ID }

// IsReadOnly reports whether the call was made with a key that may not change or wake a branch.
func IsReadOnly(ctx context.Context) bool { return of(ctx).key.Access == api.AccessReadOnly }

// CutOff returns the function that ends the call, or nil if the call has no client.
func CutOff(ctx context.Context) context.CancelCauseFunc { return of(ctx).cutOff }
