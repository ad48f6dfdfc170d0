package ramet

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// Execution is a command that was started. Its Exec is a snapshot, which is never updated.
type Execution struct {
	api.Exec
	client *Client
	// onNotice may be nil.
	onNotice func(text string)
}

// Result is a command that ended, with all that it printed.
type Result struct {
	api.Exec
	Stdout, Stderr []byte
}

// Exec starts a command, waking the branch if need be. The command does not
// depend on the client from then on.
func (c *Client) Exec(ctx context.Context, branch Ref, req api.ExecRequest) (Execution, error) {
	if err := checkCommands(req); err != nil {
		return Execution{}, err
	}
	exec, err := call[api.Exec](ctx, c, post(route("branches", branch, "execs"), req))
	return c.Execution(exec), err
}

// Run starts a command and waits for its end. It is Exec, followed by Execution.Result.
func (c *Client) Run(ctx context.Context, branch Ref, req api.ExecRequest) (Result, error) {
	e, err := c.Exec(ctx, branch, req)
	if err != nil {
		return Result{}, err
	}
	return e.Result(ctx)
}

// GetExec describes an exec, given its id or a unique prefix.
func (c *Client) GetExec(ctx context.Context, branch, exec Ref) (api.Exec, error) {
	// In every other call, a Result stands for its commit.
	if result, ok := exec.(Result); ok {
		exec = result.ID
	}
	return call[api.Exec](ctx, c, get(route("branches", branch, "execs", exec)))
}

// Attach returns a command that any client started.
func (c *Client) Attach(ctx context.Context, branch, exec Ref) (Execution, error) {
	found, err := c.GetExec(ctx, branch, exec)
	return c.Execution(found), err
}

// Execution is like Attach for an exec that the caller already has, and makes no request.
func (c *Client) Execution(exec api.Exec) Execution { return Execution{Exec: exec, client: c} }

// ListExecs lists a branch's execs: those in one state, or all if state is empty.
func (c *Client) ListExecs(ctx context.Context, branch Ref, state api.ExecState) ([]api.Exec, error) {
	r := get(route("branches", branch, "execs"))
	if state != "" {
		r = r.with("state", state)
	}
	return items[api.Exec](ctx, c, r)
}

// OnNotice returns a copy of the Execution whose waits call notice whenever the command is held
// up, as when its branch is suspended. The text is a sentence to show to a person.
func (e Execution) OnNotice(notice func(text string)) Execution {
	e.onNotice = notice
	return e
}

func (e Execution) route(last string) string { return route("branches", e.Branch, "execs", e.ID, last) }

// Result waits for the command's end, and keeps its output in memory.
func (e Execution) Result(ctx context.Context) (Result, error) {
	var stdout, stderr bytes.Buffer
	exec, err := e.Frames(ctx, 0, WriteTo(&stdout, &stderr))
	return Result{Exec: exec, Stdout: stdout.Bytes(), Stderr: stderr.Bytes()}, err
}

// Frames calls each with the frames that the command printed after afterSeq, as they come, and
// returns the exec's final state. It goes on through a restart of the daemon, and fails with
// api.CodeBranchHibernated if the branch is put to sleep. If the exec was interrupted or failed,
// Frames returns both its state and its error.
func (e Execution) Frames(ctx context.Context, afterSeq uint64, each func(api.Frame) error) (api.Exec, error) {
	reader := streamReader{
		client:   e.client,
		request:  get(e.route("stream")),
		afterSeq: afterSeq,
		onFrame:  each,
		onNotice: e.onNotice,
	}
	end, err := reader.readToEnd(ctx)
	if err != nil || end.Exec == nil {
		return e.Exec, err
	}
	if end.Exec.Error != nil {
		return *end.Exec, end.Exec.Error
	}
	return *end.Exec, nil
}

// SendSignal sends the command a signal, given its name or number.
func (e Execution) SendSignal(ctx context.Context, signal string) error {
	return e.client.do(ctx, post(e.route("signal"), api.SignalRequest{Signal: signal}))
}

// ResizeTerminal changes the size of the command's terminal.
func (e Execution) ResizeTerminal(ctx context.Context, size api.TerminalSize) error {
	return e.client.do(ctx, put(e.route("terminal"), size))
}

// Input returns a writer for the whole of the command's standard input, which
// Close ends. Bytes that the command already got, from an earlier attempt with
// the same key, are not given to it again. Writes wait for the command to
// read, and fail with api.CodeExecEnded once it has ended.
func (e Execution) Input(ctx context.Context) io.WriteCloser {
	return &stdinWriter{ctx: WithKey(ctx, ""), execution: e}
}

// AppendInput is Input for a client that joins later: its bytes follow whatever
// the command got before.
func (e Execution) AppendInput(ctx context.Context) io.WriteCloser {
	return &stdinWriter{ctx: WithKey(ctx, ""), execution: e, appends: true}
}

// stdinWriter writes to a command's standard input. Its context has no idempotency key, because
// every write is a change of its own.
type stdinWriter struct {
	ctx       context.Context
	execution Execution
	// appends sends no offsets, so the bytes follow whatever the command got before.
	appends bool
	// offset counts the bytes that were written so far.
	offset int
}

func (s *stdinWriter) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, api.MaxStdinChunk) {
		r := post(s.execution.route("stdin"), chunk)
		if !s.appends {
			r = r.with("offset", s.offset)
		}
		if err := s.execution.client.do(s.ctx, r); err != nil {
			return n, err
		}
		s.offset += len(chunk)
		n += len(chunk)
	}
	return n, nil
}

func (s *stdinWriter) Close() error {
	return s.execution.client.do(s.ctx, del(s.execution.route("stdin")))
}
