package ramet

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
)

// Execution is a command that was started. Its Exec is as it was then.
type Execution struct {
	api.Exec
	client *Client
	notice func(text string)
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
	exec, err := call[api.Exec](ctx, c, request{method: http.MethodPost, path: route("branches", branch, "execs"), body: req})
	return c.Execution(exec), err
}

// Run is Exec and then Result.
func (c *Client) Run(ctx context.Context, branch Ref, req api.ExecRequest) (Result, error) {
	e, err := c.Exec(ctx, branch, req)
	if err != nil {
		return Result{}, err
	}
	return e.Result(ctx)
}

// GetExec describes an exec, given its id or a unique prefix.
func (c *Client) GetExec(ctx context.Context, branch, exec Ref) (api.Exec, error) {
	if result, ok := exec.(Result); ok { // which elsewhere stands for its commit
		exec = result.ID
	}
	return call[api.Exec](ctx, c, request{method: http.MethodGet, path: route("branches", branch, "execs", exec)})
}

// Attach returns a command that any client started.
func (c *Client) Attach(ctx context.Context, branch, exec Ref) (Execution, error) {
	found, err := c.GetExec(ctx, branch, exec)
	return c.Execution(found), err
}

// Execution is Attach for an exec that is at hand.
func (c *Client) Execution(exec api.Exec) Execution { return Execution{Exec: exec, client: c} }

// ListExecs lists a branch's execs: those in one state, or all if state is empty.
func (c *Client) ListExecs(ctx context.Context, branch Ref, state api.ExecState) ([]api.Exec, error) {
	query := url.Values{}
	if state != "" {
		query.Set("state", string(state))
	}
	return items[api.Exec](ctx, c, request{method: http.MethodGet, path: route("branches", branch, "execs"), query: query})
}

// OnNotice returns an Execution whose Frames calls notice with a sentence for a person whenever the
// command comes to stand still, as when its branch is suspended.
func (e Execution) OnNotice(notice func(text string)) Execution {
	e.notice = notice
	return e
}

func (e Execution) route(last string) string { return route("branches", e.Branch, "execs", e.ID, last) }

// Result waits for the command's end, and keeps its output in memory.
func (e Execution) Result(ctx context.Context) (Result, error) {
	var stdout, stderr bytes.Buffer
	exec, err := e.Frames(ctx, 0, WriteTo(&stdout, &stderr))
	return Result{Exec: exec, Stdout: stdout.Bytes(), Stderr: stderr.Bytes()}, err
}

// Frames calls each with the frames that the command printed after afterSeq, as
// they come, and returns its final state. It rides out a restart of the daemon, and fails with
// api.CodeBranchHibernated if the branch is put to sleep. An exec that was interrupted or failed
// comes with its error.
func (e Execution) Frames(ctx context.Context, afterSeq uint64, each func(api.Frame) error) (api.Exec, error) {
	end, err := e.client.stream(ctx, e.route("stream"), url.Values{}, afterSeq, each, e.notice)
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
	return e.client.do(ctx, request{method: http.MethodPost, path: e.route("signal"), body: api.SignalRequest{Signal: signal}})
}

// ResizeTerminal changes the size of the command's terminal.
func (e Execution) ResizeTerminal(ctx context.Context, size api.TerminalSize) error {
	return e.client.do(ctx, request{method: http.MethodPut, path: e.route("terminal"), body: size})
}

// Input returns a writer for the whole of the command's standard input, which
// Close ends. Bytes that the command already got, from an earlier attempt with
// the same key, are not given to it again. Writes wait for the command to
// read, and fail with api.CodeExecEnded once it has ended.
func (e Execution) Input(ctx context.Context) io.WriteCloser {
	return &stdin{ctx: WithKey(ctx, ""), Execution: e}
}

// AppendInput is Input for a client that joins later: its bytes follow whatever
// the command got before.
func (e Execution) AppendInput(ctx context.Context) io.WriteCloser {
	return &stdin{ctx: WithKey(ctx, ""), Execution: e, appends: true}
}

type stdin struct {
	Execution
	ctx     context.Context
	appends bool
	offset  int
}

func (s *stdin) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, api.MaxStdinChunk) {
		query := url.Values{}
		if !s.appends {
			query.Set("offset", strconv.Itoa(s.offset))
		}
		if err := s.client.do(s.ctx, request{method: http.MethodPost, path: s.route("stdin"), query: query, body: chunk}); err != nil {
			return n, err
		}
		s.offset += len(chunk)
		n += len(chunk)
	}
	return n, nil
}

func (s *stdin) Close() error {
	return s.client.do(s.ctx, request{method: http.MethodDelete, path: s.route("stdin")})
}

// checkUTF8 refuses bytes that JSON would silently replace.
func checkUTF8(texts ...string) error {
	for _, s := range texts {
		if !utf8.ValidString(s) {
			return api.Errorf(api.CodeInvalidRequest, "%q is not UTF-8", s).
				WithHint("Send raw bytes on standard input, or write them as shell escapes such as $'\\xff'.")
		}
	}
	return nil
}

func checkText(tables ...map[string]string) error {
	var texts []string
	for _, t := range tables {
		texts = slices.AppendSeq(slices.AppendSeq(texts, maps.Keys(t)), maps.Values(t))
	}
	return checkUTF8(texts...)
}
