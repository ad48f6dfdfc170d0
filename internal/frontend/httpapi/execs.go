package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// ExecPath names an exec.
type ExecPath struct {
	BranchPath
	Exec string `path:"exec" doc:"An exec's id, or a unique prefix."`
}

type (
	execStart struct {
		BranchPath
		Key  string `header:"Idempotency-Key" doc:"A key that was used on this branch before returns that exec, and runs nothing."`
		Body api.ExecRequest
	}
	execFilter struct {
		BranchPath
		State api.ExecState `query:"state" enum:"running,done,interrupted,failed" doc:"Without one, all."`
	}
	execWith[T any] struct {
		ExecPath
		Body T
	}
	execInput struct {
		ExecPath
		Offset  int64  `query:"offset" default:"-1" minimum:"-1" doc:"Where the bytes start in the whole input; those that the command already got are skipped. With -1 they follow whatever came before."`
		RawBody []byte `contentType:"application/octet-stream"`
	}
)

func (s *server) execRoutes() {
	const execs = " /branches/{branch}/execs"
	route(s, "POST"+execs, "startExec", "Start a command, and return without waiting for its end", func(ctx context.Context, in *execStart) (api.Exec, error) {
		return org(ctx).StartExec(ctx, in.Branch, in.Body, in.Key)
	})
	route(s, "GET"+execs, "listExecs", "List a branch's execs", func(ctx context.Context, in *execFilter) (list api.ExecList, err error) {
		list.Items, err = org(ctx).Execs(ctx, in.Branch, in.State)
		return list, err
	})
	route(s, "GET"+execs+"/{exec}", "getExec", "Describe an exec", func(ctx context.Context, in *ExecPath) (api.Exec, error) {
		return org(ctx).Exec(ctx, in.Branch, in.Exec)
	})
	action(s, "POST"+execs+"/{exec}/signal", "signalExec", "Signal a running command", func(ctx context.Context, in *execWith[api.SignalRequest]) error {
		return org(ctx).Signal(ctx, in.Branch, in.Exec, in.Body.Signal)
	})
	action(s, "PUT"+execs+"/{exec}/terminal", "resizeTerminal", "Resize a running command's terminal", func(ctx context.Context, in *execWith[api.TerminalSize]) error {
		return org(ctx).ResizeTerminal(ctx, in.Branch, in.Exec, in.Body)
	})
	action(s, "POST"+execs+"/{exec}/stdin", "writeStdin", "Write up to 1 MiB to a running command", func(ctx context.Context, in *execInput) error {
		return org(ctx).WriteInput(ctx, in.Branch, in.Exec, in.Offset, in.RawBody)
	})
	action(s, "DELETE"+execs+"/{exec}/stdin", "closeStdin", "End a running command's input", func(ctx context.Context, in *ExecPath) error {
		return org(ctx).CloseInput(ctx, in.Branch, in.Exec)
	})
}
