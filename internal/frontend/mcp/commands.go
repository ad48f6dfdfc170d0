package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// defaultWait is less than the minute after which many clients give up.
const defaultWait = 45

// Wait is the part of an input that bounds a call.
type Wait struct {
	WaitSeconds uint16 `json:"wait_seconds,omitempty" jsonschema:"How long to wait for the command's end. The default is 45. After that it runs on, and read_output follows it."`
}

// How is the part of an input that says how a command runs.
type How struct {
	Cwd            string `json:"cwd,omitempty"`
	TimeoutSeconds uint32 `json:"timeout_seconds,omitempty" jsonschema:"Kill it after this long. The default is never."`
}

func (h How) request(line string, meta Meta) api.ExecRequest {
	return api.ExecRequest{Command: line, Cwd: h.Cwd, TimeoutMS: 1000 * int64(h.TimeoutSeconds), Metadata: meta.Metadata}
}

// Meta is the part of an input that marks a commit.
type Meta struct {
	Metadata map[string]string `json:"metadata,omitempty" jsonschema:"Your own keys and values, by which history finds the commit."`
}

type (
	runInput struct {
		On
		Wait
		How
		Meta
		Command           string `json:"command" jsonschema:"A line for bash."`
		RollbackOnFailure bool   `json:"rollback_on_failure,omitempty" jsonschema:"Undo it, processes included, unless it exits with 0."`
		Trace             bool   `json:"trace,omitempty" jsonschema:"Record its programs and system calls, for read_trace. This slows it."`
	}
	outputInput struct {
		On
		Wait
		ID     string `json:"id" jsonschema:"An exec_id from run, or a commit from history."`
		Offset uint32 `json:"offset,omitempty" jsonschema:"In bytes."`
	}
	killInput struct {
		On
		ExecID string `json:"exec_id"`
	}
	outcome struct {
		Output     string   `json:"output" jsonschema:"Standard output and error, as they came."`
		ExitCode   *int     `json:"exit_code,omitempty"`
		Running    bool     `json:"running,omitempty"`
		Notes      []string `json:"notes,omitempty"`
		NextOffset *int64   `json:"next_offset,omitempty" jsonschema:"For read_output, if there is more."`
		TotalBytes int64    `json:"total_bytes"`
		Branch     string   `json:"branch"`
		ExecID     string   `json:"exec_id,omitempty"`
		Commit     string   `json:"commit,omitempty" jsonschema:"The machine's state after the command."`
	}
)

func (s *session) addCommandTools(server *protocol.Server) {
	tool(server, "run", changes, "Run a shell command, and commit the machine. Of a long output it gives the start and the end.", s.run)
	tool(server, "read_output", reads, "Read a command's output, a page at a time, or wait for more of one that is running.", s.readOutput)
	tool(server, "kill", changes, "End a running command, with all that it started.", func(ctx context.Context, in killInput) (outcome, error) {
		e, err := s.attach(ctx, in.On, in.ExecID)
		if err == nil {
			err = e.SendSignal(ctx, "KILL")
		}
		if err != nil {
			return outcome{}, err
		}
		return follow(ctx, e, Wait{}, &excerpt{}, false)
	})
}

func (s *session) run(ctx context.Context, in runInput) (outcome, error) {
	branch, err := s.branch(ctx, in.On)
	if err != nil {
		return outcome{}, err
	}
	req := in.request(in.Command, in.Meta)
	req.RollbackOnFailure, req.Trace = in.RollbackOnFailure, in.Trace
	if err := context.Cause(ctx); err != nil {
		return outcome{}, err
	}
	// A cancellation does not cut the start short, since only its reply names the command to kill.
	e, err := s.client.Exec(context.WithoutCancel(ctx), branch, req)
	if err != nil {
		return outcome{}, err
	}
	out, err := follow(ctx, e, in.Wait, &excerpt{}, false)
	if cancelledByClient(ctx) {
		return out, errors.Join(context.Cause(ctx), killCancelled(ctx, e))
	}
	return out, err
}

func (s *session) attach(ctx context.Context, on On, id string) (ramet.Execution, error) {
	branch, err := s.branch(ctx, on)
	if err != nil {
		return ramet.Execution{}, err
	}
	return s.client.Attach(ctx, branch, id)
}

func (s *session) readOutput(ctx context.Context, in outputInput) (outcome, error) {
	seen := &excerpt{offset: int64(in.Offset)}
	if strings.HasPrefix(in.ID, "ex-") {
		e, err := s.attach(ctx, in.On, in.ID)
		if err != nil {
			return outcome{}, err
		}
		return follow(ctx, e, in.Wait, seen, true)
	}
	found, err := s.client.Resolve(ctx, in.ID)
	if err != nil {
		return outcome{}, err
	}
	c := found.Commit
	err = s.client.Replay(ctx, c, ramet.ReplayOptions{}, ramet.WriteTo(seen, seen))
	out := outcome{ExitCode: c.ExitCode, TotalBytes: seen.total, Branch: c.Branch, ExecID: c.ExecID, Commit: c.ID}
	out.Output, out.NextOffset = seen.paged(true)
	return out, err
}

var errPageFull = errors.New("the page is full")

// follow reads a command's output until its end or the wait's. With paging, a
// full page of one that is running is enough.
func follow(ctx context.Context, e ramet.Execution, wait Wait, seen *excerpt, paging bool) (outcome, error) {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	if e.State == api.ExecRunning {
		defer time.AfterFunc(time.Duration(cmp.Or(wait.WaitSeconds, defaultWait))*time.Second, cancel).Stop()
	}
	exec, err := e.Frames(waiting, 0, func(f api.Frame) error {
		if _, _ = seen.Write(f.Data); paging && e.State == api.ExecRunning && len(seen.page) == pageBytes {
			return errPageFull
		}
		return nil
	})
	out := outcome{ExitCode: exec.ExitCode, Running: exec.State == api.ExecRunning, TotalBytes: seen.total, Branch: exec.Branch, ExecID: exec.ID, Commit: exec.CommitID}
	if out.Output, out.NextOffset = seen.paged(!out.Running); !paging {
		out.Output, out.NextOffset = seen.ends(!out.Running)
	}
	note := func(applies bool, text string) {
		if applies {
			out.Notes = append(out.Notes, text)
		}
	}
	note(exec.RolledBack, "It was rolled back. Its commit can still be read and compared.")
	note(exec.TimedOut, "It ran into its timeout.")
	note(exec.OutOfMemory, "The machine ran out of memory.")
	for _, r := range exec.Refused[:min(len(exec.Refused), 5)] {
		note(true, fmt.Sprintf("The network refused %s: %s.", r.Target, r.Reason))
	}
	if ctx.Err() == nil && waiting.Err() != nil || errors.Is(err, errPageFull) {
		err = nil
	}
	return out, err
}
