// Package workers owns the background goroutines of one org, so that closing the org can stop all
// of them and wait for them.
package workers

import (
	"context"
	"sync"
)

// Group is a set of goroutines that share a lifetime. It is safe for concurrent use.
type Group struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
}

// NewGroup returns a Group that lives until Stop.
func NewGroup() *Group {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Group{ctx: ctx, cancel: cancel}
}

// Context returns a context that ends at Stop.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs work in a goroutine that Wait waits for.
func (g *Group) Go(work func()) { g.running.Go(work) }

// Stop ends the group's context with a cause. It does not wait.
func (g *Group) Stop(cause error) { g.cancel(cause) }

// Wait returns once every goroutine of the group has ended.
func (g *Group) Wait() { g.running.Wait() }
