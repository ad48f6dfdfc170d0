package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// ExecPath holds the path parameters that name an exec.
type ExecPath struct {
	BranchPath
	Exec string `path:"exec" doc:"The exec's id, or a unique prefix of its id."`
}

type (
	execStart struct {
		BranchPath
		Key  string `header:"Idempotency-Key" doc:"If this key was used on this branch before, the call returns that exec and runs nothing."`
		Body api.ExecRequest
	}
	execFilter struct {
		BranchPath
		State api.ExecState `query:"state" enum:"running,done,interrupted,failed" doc:"Lists only the execs in this state. By default, all are listed."`
	}
	execStream struct {
		ExecPath
		Cursor
	}
	execWith[T any] struct {
		ExecPath
		Body T
	}
	execInput struct {
		ExecPath
		Offset  int64  `query:"offset" default:"-1" minimum:"-1" doc:"The position of the body's first byte in the whole input. Bytes that the command already got are skipped, and a gap is refused. With -1, the bytes follow whatever came before."`
		RawBody []byte `contentType:"application/octet-stream"`
	}
)

func (s *server) execRoutes() {
	sec := s.section("Execs",
		"An exec is one run of a command on a branch. The command runs on when its caller goes away, and "+
			"its end makes a commit. A command that exits with a code other than 0 is not a failure of the "+
			"API. The `state` of an `Exec` says how it ended.")

	route(sec, operation{
		id:      "startExec",
		pattern: "POST /branches/{branch}/execs",
		summary: "Start a command",
		description: "Wakes the branch and starts a command, without waiting for it to end. Stream the exec to get its " +
			"output and its result.",
		policy: policy{page: pageAllowed, idempotency: handlerOwnsKey},
	}, func(ctx context.Context, in *execStart) (api.Exec, error) {
		return org(ctx).Execs.Start(ctx, in.Branch, in.Body, in.Key)
	})

	route(sec, operation{
		id:          "listExecs",
		pattern:     "GET /branches/{branch}/execs",
		summary:     "List a branch's execs",
		description: "Lists the commands that were started on a branch, oldest first.",
		policy:      policy{placement: ownerWithoutWaking},
	}, func(ctx context.Context, in *execFilter) (list api.ExecList, err error) {
		list.Items, err = org(ctx).Execs.List(ctx, in.Branch, in.State)
		return list, err
	})

	route(sec, operation{
		id:          "getExec",
		pattern:     "GET /branches/{branch}/execs/{exec}",
		summary:     "Describe an exec",
		description: "Returns a command's present state, with its outcome if it has ended.",
		policy:      policy{page: pageAllowed, placement: ownerWithoutWaking},
	}, func(ctx context.Context, in *ExecPath) (api.Exec, error) {
		return org(ctx).Execs.Get(ctx, in.Branch, in.Exec)
	})

	lines(sec, operation{
		id:      "streamExec",
		pattern: "GET /branches/{branch}/execs/{exec}/stream",
		summary: "Stream a command's output and result",
		description: "Sends what a command prints, and then its final state. The stream stays open until the command " +
			"ends. If the branch is put to sleep, the stream ends with the error `branch_hibernated`, unless " +
			"the command's input is still open. In that case the stream gets a notice, and the next input " +
			"wakes the branch.",
		policy: policy{page: pageAllowed},
	}, func(ctx context.Context, in *execStream) (outputRange, error) {
		output, err := org(ctx).Streams.ExecOutput(ctx, in.Branch, in.Exec)
		return outputRange{output: output, afterSeq: in.AfterSeq, follow: true}, err
	})

	action(sec, operation{
		id:          "signalExec",
		pattern:     "POST /branches/{branch}/execs/{exec}/signal",
		summary:     "Signal a running command",
		description: "Sends a signal to a command. It fails with `exec_ended` if the command is no longer running.",
		policy:      policy{idempotency: memoryReceipt},
	}, func(ctx context.Context, in *execWith[api.SignalRequest]) error {
		return org(ctx).Execs.Signal(ctx, in.Branch, in.Exec, in.Body.Signal)
	})

	action(sec, operation{
		id:          "resizeTerminal",
		pattern:     "PUT /branches/{branch}/execs/{exec}/terminal",
		summary:     "Resize a command's terminal",
		description: "Changes the size of the terminal on which a running command was started.",
		policy:      policy{page: pageAllowed, idempotency: memoryReceipt},
	}, func(ctx context.Context, in *execWith[api.TerminalSize]) error {
		return org(ctx).Execs.ResizeTerminal(ctx, in.Branch, in.Exec, in.Body)
	})

	action(sec, operation{
		id:      "writeStdin",
		pattern: "POST /branches/{branch}/execs/{exec}/stdin",
		summary: "Write to a command's input",
		description: "Writes the body, which is up to 1 MiB of raw bytes, to a running command's standard input, as " +
			"fast as the command reads it. A write that has `offset` is safe to repeat even without an " +
			"idempotency key.",
		policy: policy{page: pageAllowedUnlogged, idempotency: memoryReceipt},
	}, func(ctx context.Context, in *execInput) error {
		return org(ctx).Execs.WriteInput(ctx, in.Branch, in.Exec, in.Offset, in.RawBody)
	})

	action(sec, operation{
		id:          "closeStdin",
		pattern:     "DELETE /branches/{branch}/execs/{exec}/stdin",
		summary:     "Close a command's input",
		description: "Ends a running command's standard input.",
		policy:      policy{idempotency: memoryReceipt},
	}, func(ctx context.Context, in *ExecPath) error {
		return org(ctx).Execs.CloseInput(ctx, in.Branch, in.Exec)
	})
}
