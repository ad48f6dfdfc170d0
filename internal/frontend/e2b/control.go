package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
)

// controlRoutes adds the routes that change an existing sandbox.
func (s *Server) controlRoutes() {
	changeRoute(s, "DELETE /sandboxes/{id}", s.serveKill)
	changeRoute(s, "POST /sandboxes/{id}/pause", s.servePause)
	changeRoute(s, "POST /sandboxes/{id}/timeout", s.serveSetTimeout)
	changeRoute(s, "PUT /sandboxes/{id}/network", serveSetNetwork)
	route(s, http.StatusOK, s.serveConnect,
		"POST /sandboxes/{id}/connect", "POST /v2/sandboxes/{id}/connect", "POST /sandboxes/{id}/resume")
}

// changeRoute adds a route that calls handle within Server.change, and replies with nothing.
func changeRoute[In any](s *Server, pattern string, handle func(context.Context, *sandbox, record, In) error) {
	route(s, http.StatusNoContent, func(ctx context.Context, c *call, in In) (any, error) {
		sb, err := s.findOwn(ctx, c.sandboxID())
		if err != nil {
			return nil, err
		}
		return nil, s.change(ctx, sb, func(ctx context.Context, rec record) error { return handle(ctx, sb, rec, in) })
	}, pattern)
}

func (s *Server) serveKill(ctx context.Context, sb *sandbox, _ record, _ empty) error {
	return s.kill(ctx, sb)
}

func (s *Server) servePause(ctx context.Context, sb *sandbox, rec record, in memoryOption) error {
	if err := in.check(); err != nil {
		return err
	}
	if rec.Paused {
		return errPaused
	}
	return s.pause(ctx, sb, rec)
}

func (s *Server) serveSetTimeout(ctx context.Context, sb *sandbox, rec record, in timeoutOption) error {
	timeout, err := in.duration()
	if err != nil {
		return err
	}
	if rec.Paused {
		return errPaused
	}
	rec.setTimeout(timeout)
	return s.save(ctx, sb, rec)
}

type networkRequest struct {
	network
	Internet *bool `json:"allow_internet_access"`
}

func serveSetNetwork(ctx context.Context, sb *sandbox, _ record, in networkRequest) error {
	egress, err := in.egress(in.Internet)
	if err != nil {
		return err
	}
	// A request that gives no rules removes those that the sandbox has.
	_, err = org(ctx).Branches.Update(ctx, sb.id, api.Policies{Network: cmp.Or(egress, &api.Egress{})})
	return err
}

type connectRequest struct {
	timeoutOption
	memoryOption
	sizeOption
}

// serveConnect resumes a paused sandbox, or extends the timeout of a running one, and describes it.
func (s *Server) serveConnect(ctx context.Context, c *call, in connectRequest) (any, error) {
	timeout, err := in.duration()
	if err != nil {
		return nil, err
	}
	sb, err := s.findOwn(ctx, c.sandboxID())
	if err != nil {
		return nil, err
	}
	if err := s.ensureGrant(ctx, sb); err != nil {
		return nil, err
	}
	var info sandboxInfo
	err = s.change(ctx, sb, func(ctx context.Context, rec record) error {
		// The other options say how to resume, so a running sandbox ignores them.
		if rec.Paused {
			c.replyStatus = http.StatusCreated
			if err := applyResumeOptions(ctx, sb, in); err != nil {
				return err
			}
		}
		if err := s.resume(ctx, sb, rec, timeout); err != nil {
			return err
		}
		b, err := s.branchOf(ctx, sb)
		if err != nil {
			return err
		}
		info = describe(c, sb.currentRecord(), b)
		return nil
	})
	return info, err
}

// applyResumeOptions checks the options for resuming a paused sandbox, and grows it if they ask for that.
func applyResumeOptions(ctx context.Context, sb *sandbox, in connectRequest) error {
	if err := in.check(); err != nil {
		return err
	}
	if in.sizeOption == (sizeOption{}) {
		return nil
	}
	shape := in.shape()
	_, err := org(ctx).Branches.Resize(ctx, sb.id, api.ResizeRequest{VCPU: shape.VCPU, MemoryBytes: shape.MemoryBytes})
	if err != nil {
		// The attempt may have woken the branch, while the sandbox stays paused.
		_, hibernateErr := org(ctx).Branches.ChangeState(ctx, sb.id, branch.Hibernate)
		return errors.Join(err, hibernateErr)
	}
	return nil
}
