package ramet

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
)

// Result is a command that ended, with all that it printed.
type Result struct {
	api.Exec
	Stdout, Stderr []byte
}

// Run runs a command to its end and keeps its output in memory. Use Start and
// Attach for large output, for input, or to choose the idempotency key.
func (c *Client) Run(ctx context.Context, branch string, req api.ExecRequest) (Result, error) {
	exec, err := c.Start(ctx, branch, req, "")
	if err != nil {
		return Result{}, err
	}
	var stdout, stderr bytes.Buffer
	exec, err = c.Attach(ctx, exec, 0, WriteTo(&stdout, &stderr))
	return Result{Exec: exec, Stdout: stdout.Bytes(), Stderr: stderr.Bytes()}, err
}

// Start starts a command, waking the branch if need be. The command does not
// depend on the client from then on. A key that was used on this branch before
// returns that exec and runs nothing. An empty key stands for a random one.
func (c *Client) Start(ctx context.Context, branch string, req api.ExecRequest, key string) (api.Exec, error) {
	if key == "" {
		key = rand.Text()
	}
	if key != strings.TrimSpace(key) || strings.ContainsFunc(key, unicode.IsControl) {
		return api.Exec{}, api.Errorf(api.CodeInvalidRequest, "the key %q has a control character, or a space at one end", key).
			WithHint("Use printable text.")
	}
	if err := errors.Join(checkText(req.Env), checkUTF8(req.Command, req.Cwd, req.User), checkUTF8(req.Argv...)); err != nil {
		return api.Exec{}, err
	}
	return call[api.Exec](ctx, c, request{
		method: http.MethodPost, path: route("branches", branch, "execs"), body: req, key: key, repeatable: true,
	})
}

// Attach calls each with the frames that a command printed after afterSeq, as
// they come, and returns its final state. It waits through sleeps and does not
// wake the branch. An exec that was interrupted or failed comes with its error.
func (c *Client) Attach(ctx context.Context, exec api.Exec, afterSeq uint64, each func(api.Frame) error) (api.Exec, error) {
	end, err := c.stream(ctx, execRoute(exec, "stream"), url.Values{}, afterSeq, each)
	if err != nil || end.Exec == nil {
		return exec, err
	}
	if end.Exec.Error != nil {
		return *end.Exec, end.Exec.Error
	}
	return *end.Exec, nil
}

// Exec describes an exec, given its id or a unique prefix.
func (c *Client) Exec(ctx context.Context, branch, id string) (api.Exec, error) {
	return call[api.Exec](ctx, c, request{method: http.MethodGet, path: route("branches", branch, "execs", id)})
}

// Execs lists a branch's execs: those in one state, or all if state is empty.
func (c *Client) Execs(ctx context.Context, branch string, state api.ExecState) ([]api.Exec, error) {
	query := url.Values{}
	if state != "" {
		query.Set("state", string(state))
	}
	list, err := call[api.ExecList](ctx, c, request{method: http.MethodGet, path: route("branches", branch, "execs"), query: query})
	return list.Items, err
}

// Signal sends a command a signal, given its name or number.
func (c *Client) Signal(ctx context.Context, exec api.Exec, signal string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodPost, path: execRoute(exec, "signal"), body: api.SignalRequest{Signal: signal}})
	return err
}

// ResizeTerminal changes the size of a command's terminal.
func (c *Client) ResizeTerminal(ctx context.Context, exec api.Exec, size api.TerminalSize) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodPut, path: execRoute(exec, "terminal"), body: size, repeatable: true})
	return err
}

// Stdin returns a writer for the whole of a command's standard input, which
// Close ends. Bytes that the command already got, from an earlier attempt with
// the same key, are not given to it again. Writes wait for the command to
// read, and fail with api.CodeExecEnded once it has ended.
func (c *Client) Stdin(ctx context.Context, exec api.Exec) io.WriteCloser {
	return &stdin{ctx: ctx, client: c, exec: exec}
}

// AppendStdin is Stdin for a client that joins later: its bytes follow
// whatever the command got before. A write whose reply is lost is not repeated.
func (c *Client) AppendStdin(ctx context.Context, exec api.Exec) io.WriteCloser {
	return &stdin{ctx: ctx, client: c, exec: exec, appends: true}
}

type stdin struct {
	ctx     context.Context
	client  *Client
	exec    api.Exec
	appends bool
	offset  int
}

func (s *stdin) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, api.MaxStdinChunk) {
		query := url.Values{}
		if !s.appends {
			query.Set("offset", strconv.Itoa(s.offset))
		}
		_, err := call[struct{}](s.ctx, s.client, request{
			method: http.MethodPost, path: execRoute(s.exec, "stdin"), query: query, body: chunk, repeatable: !s.appends,
		})
		if err != nil {
			return n, err
		}
		s.offset += len(chunk)
		n += len(chunk)
	}
	return n, nil
}

func (s *stdin) Close() error {
	_, err := call[struct{}](s.ctx, s.client, request{method: http.MethodDelete, path: execRoute(s.exec, "stdin"), repeatable: true})
	return err
}

func execRoute(exec api.Exec, last string) string {
	return route("branches", exec.Branch, "execs", exec.ID, last)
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
