package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
)

// changeRoute adds a route that changes the sandbox in its path, and answers with nothing.
func changeRoute[In any](s *Server, pattern string, handle func(context.Context, *sandbox, note, In) error) {
	route(s, http.StatusNoContent, func(ctx context.Context, c *call, in In) (any, error) {
		b := s.find(c.PathValue("id"))
		return nil, s.change(ctx, b, func(ctx context.Context, n note) error { return handle(ctx, b, n, in) })
	}, pattern)
}

type memory struct {
	Memory *bool `json:"memory"`
}

func (m memory) check() error { return refuseAsked(map[string]bool{withoutMemory: isFalse(m.Memory)}) }

var errPaused = fail(http.StatusConflict, "The sandbox is paused")

func (s *Server) lifecycleRoutes() {
	changeRoute(s, "DELETE /sandboxes/{id}", func(ctx context.Context, b *sandbox, _ note, _ empty) error { return s.kill(ctx, b) })
	changeRoute(s, "POST /sandboxes/{id}/pause", func(ctx context.Context, b *sandbox, n note, in memory) error {
		if err := in.check(); err != nil || n.Paused {
			return cmp.Or(err, error(errPaused))
		}
		return s.pause(ctx, b, n)
	})
	changeRoute(s, "POST /sandboxes/{id}/timeout", func(ctx context.Context, b *sandbox, n note, in lifetime) error {
		timeout, err := in.duration()
		if err != nil || n.Paused {
			return cmp.Or(err, error(errPaused))
		}
		n.extend(timeout)
		return s.save(ctx, b, n)
	})
	changeRoute(s, "PUT /sandboxes/{id}/network", func(ctx context.Context, b *sandbox, _ note, in struct {
		network
		Internet *bool `json:"allow_internet_access"`
	},
	) error {
		egress, err := in.egress(in.Internet)
		if err == nil {
			_, err = org(ctx).Update(ctx, b.id, api.Policies{Network: cmp.Or(egress, &api.Egress{})})
		}
		return err
	})
	route(s, http.StatusOK, s.connect, "POST /sandboxes/{id}/connect", "POST /v2/sandboxes/{id}/connect", "POST /sandboxes/{id}/resume")
}

func (s *Server) connect(ctx context.Context, c *call, in struct {
	lifetime
	memory
	size
},
) (out any, err error) {
	timeout, err := in.duration()
	if err != nil {
		return nil, err
	}
	b := s.find(c.PathValue("id"))
	err = s.change(ctx, b, func(ctx context.Context, n note) (err error) {
		if n.Paused { // how to resume means nothing to one that runs
			c.status, err = http.StatusCreated, in.check()
		}
		if n.Paused && err == nil && in.size != (size{}) {
			shape := in.shape()
			if _, err = org(ctx).Resize(ctx, b.id, api.ResizeRequest{VCPU: shape.VCPU, MemoryBytes: shape.MemoryBytes}); err != nil {
				_, sleepErr := org(ctx).Move(ctx, b.id, branch.Hibernate)
				err = errors.Join(err, sleepErr)
			}
		}
		if err == nil {
			err = s.resume(ctx, b, n, timeout)
		}
		row, otherErr := s.branchOf(ctx, b)
		out = describe(c, b, row)
		return cmp.Or(err, otherErr)
	})
	return out, err
}
