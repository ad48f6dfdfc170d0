package ramet

import "context"

// These are the keys of the values that a context carries to a call.
type (
	idempotencyKey struct{}
	metadataKey    struct{}
	warningsKey    struct{}
)

// WithKey returns a context that gives a change an idempotency key, so that a program which
// starts again can repeat the change safely. Make only one change with that context. Without
// WithKey, or with an empty key, each change has a random key.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, key)
}

// WithMetadata returns a context with which each change to files puts metadata on its commit.
func WithMetadata(ctx context.Context, metadata map[string]string) context.Context {
	return context.WithValue(ctx, metadataKey{}, metadata)
}

// WithWarnings returns a context with which calls pass the daemon's warnings to warn. The daemon
// warns when a read with At comes from the commit's disk alone.
func WithWarnings(ctx context.Context, warn func(string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, warn)
}
