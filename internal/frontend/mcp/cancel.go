package mcp

import (
	"context"
	"errors"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

var errServerEnding = errors.New("the MCP server is ending")

// endCallsWith ends every call under way when life ends. The protocol's server would
// otherwise wait for them, and a command need never end.
func endCallsWith(life context.Context) protocol.Middleware {
	return func(next protocol.MethodHandler) protocol.MethodHandler {
		return func(ctx context.Context, method string, req protocol.Request) (protocol.Result, error) {
			ctx, cancel := context.WithCancelCause(ctx)
			defer cancel(nil)
			stop := context.AfterFunc(life, func() { cancel(errServerEnding) })
			defer stop()
			return next(ctx, method, req)
		}
	}
}

// cancelledByClient reports whether the client has cancelled the call. It is false for a
// call that ended with the server or its connection, whose command is to go on.
func cancelledByClient(ctx context.Context) bool {
	return errors.Is(context.Cause(ctx), context.Canceled)
}

// killCancelled ends the command of a cancelled call, with all that it started.
func killCancelled(ctx context.Context, e ramet.Execution) error {
	err := e.SendSignal(context.WithoutCancel(ctx), "KILL")
	if api.CodeOf(err) == api.CodeExecEnded {
		return nil
	}
	return err
}

// spawnMachine spawns a branch. If the call is cancelled, the spawn goes on and its branch is then
// released: a host's first spawn builds an image, for longer than most clients wait, and a
// cancelled build would start again at each retry.
func (s *session) spawnMachine(ctx context.Context, req api.SpawnRequest) (_ api.Branch, err error) {
	req.Name = s.reach.newName()
	if req.Network, err = s.networkForSpawns(ctx, req.Image); err != nil {
		return api.Branch{}, err
	}
	type result struct {
		branch api.Branch
		err    error
	}
	spawned := make(chan result)
	s.spawns.Go(func() {
		b, err := s.client.Spawn(s.life, req)
		select {
		case spawned <- result{b, err}:
		case <-ctx.Done():
			if err == nil {
				// If this fails, there is nobody to tell.
				_, _ = s.client.Release(context.WithoutCancel(ctx), b.ID)
			}
		}
	})
	select {
	case r := <-spawned:
		if r.err == nil {
			s.reach.add(r.branch)
		}
		return r.branch, r.err
	case <-ctx.Done():
		return api.Branch{}, context.Cause(ctx)
	}
}
