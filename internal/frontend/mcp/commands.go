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

const (
	// defaultWaitSeconds is less than the minute after which many clients give up on a call.
	defaultWaitSeconds = 45
	// maxRefusalNotes is how many refused connections a result mentions.
	maxRefusalNotes = 5
)

// WaitOption is the part of an input that limits how long a call waits for a command.
type WaitOption struct {
	WaitSeconds uint16 `json:"wait_seconds,omitempty" jsonschema:"How long to wait for the command's end. The default is 45. After that it runs on, and read_output follows it."`
}

// CommandOptions is the part of an input that says how a command runs.
type CommandOptions struct {
	Cwd            string `json:"cwd,omitempty"`
	TimeoutSeconds uint32 `json:"timeout_seconds,omitempty" jsonschema:"Kill it after this long. The default is never."`
}

// request returns the request to run a command line with these options.
func (o CommandOptions) request(line string, meta MetadataOption) api.ExecRequest {
	return api.ExecRequest{
		Command:   line,
		Cwd:       o.Cwd,
		TimeoutMS: 1000 * int64(o.TimeoutSeconds),
		Metadata:  meta.Metadata,
	}
}

// MetadataOption is the part of an input that gives a commit its metadata.
type MetadataOption struct {
	Metadata map[string]string `json:"metadata,omitempty" jsonschema:"Your own keys and values, by which history finds the commit."`
}

type (
	runInput struct {
		BranchChoice
		WaitOption
		CommandOptions
		MetadataOption
		Command           string `json:"command" jsonschema:"A line for bash."`
		RollbackOnFailure bool   `json:"rollback_on_failure,omitempty" jsonschema:"Undo it, processes included, unless it exits with 0."`
		Trace             bool   `json:"trace,omitempty" jsonschema:"Record its programs and system calls, for read_trace. This slows it."`
	}
	outputInput struct {
		BranchChoice
		WaitOption
		ID     refName `json:"id" jsonschema:"An exec_id from run, or a commit from history."`
		Offset uint32  `json:"offset,omitempty" jsonschema:"In bytes."`
	}
	killInput struct {
		BranchChoice
		ExecID string `json:"exec_id"`
	}
	// outcome is the result of run, read_output and kill.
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
	addTool(server, "run", destructive, s.run,
		"Run a shell command, and commit the machine. Of a long output it gives the start and the end.")
	addTool(server, "read_output", readOnly, s.readOutput,
		"Read a command's output, a page at a time, or wait for more of one that is running.")
	addTool(server, "kill", destructive, s.kill,
		"End a running command, with all that it started.")
}

func (s *session) kill(ctx context.Context, in killInput) (outcome, error) {
	e, err := s.attach(ctx, in.BranchChoice, in.ExecID)
	if err != nil {
		return outcome{}, err
	}
	if err := e.SendSignal(ctx, "KILL"); err != nil {
		return outcome{}, err
	}
	return follow(ctx, e, WaitOption{}, 0, showHeadAndTail)
}

func (s *session) run(ctx context.Context, in runInput) (outcome, error) {
	branch, err := s.chooseBranch(ctx, in.BranchChoice)
	if err != nil {
		return outcome{}, err
	}
	req := in.request(in.Command, in.MetadataOption)
	req.RollbackOnFailure = in.RollbackOnFailure
	req.Trace = in.Trace
	if err := context.Cause(ctx); err != nil {
		return outcome{}, err
	}
	// A cancellation does not cut the start short, since only its reply names the command to kill.
	e, err := s.client.Exec(context.WithoutCancel(ctx), branch, req)
	if err != nil {
		return outcome{}, err
	}
	out, err := follow(ctx, e, in.WaitOption, 0, showHeadAndTail)
	if cancelledByClient(ctx) {
		return out, errors.Join(context.Cause(ctx), killCancelled(ctx, e))
	}
	return out, err
}

func (s *session) attach(ctx context.Context, choice BranchChoice, execID string) (ramet.Execution, error) {
	branch, err := s.chooseBranch(ctx, choice)
	if err != nil {
		return ramet.Execution{}, err
	}
	return s.client.Attach(ctx, branch, execID)
}

// readOutput returns a page of an exec's output, or of a commit's.
func (s *session) readOutput(ctx context.Context, in outputInput) (outcome, error) {
	if id := string(in.ID); strings.HasPrefix(id, "ex-") {
		e, err := s.attach(ctx, in.BranchChoice, id)
		if err != nil {
			return outcome{}, err
		}
		return follow(ctx, e, in.WaitOption, int64(in.Offset), showOnePage)
	}
	at, err := s.reach.locate(ctx, in.ID)
	if err != nil {
		return outcome{}, err
	}
	found, err := s.client.Resolve(ctx, at.ref())
	if err != nil {
		return outcome{}, err
	}
	c := found.Commit
	text := &excerpt{offset: int64(in.Offset)}
	err = s.client.Replay(ctx, c, ramet.ReplayOptions{}, ramet.WriteTo(text, text))
	out := outcome{ExitCode: c.ExitCode, TotalBytes: text.total, Branch: c.Branch, ExecID: c.ExecID, Commit: c.ID}
	out.Output, out.NextOffset = text.pageText(true)
	return out, err
}

// outputForm says which part of a long output a result shows.
type outputForm int

const (
	showHeadAndTail outputForm = iota
	showOnePage
)

// errPageFull ends the reading of a running command's output early.
var errPageFull = errors.New("the page is full")

// follow reads a command's output until the command ends or the wait is over. With showOnePage, it
// also stops once it has a full page, from the offset on, of a command that is still running.
func follow(ctx context.Context, e ramet.Execution, wait WaitOption, offset int64, form outputForm) (outcome, error) {
	waitCtx, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	wasRunning := e.State == api.ExecRunning
	if wasRunning {
		limit := time.Duration(cmp.Or(wait.WaitSeconds, defaultWaitSeconds)) * time.Second
		timer := time.AfterFunc(limit, stopWaiting)
		defer timer.Stop()
	}
	text := &excerpt{offset: offset}
	exec, err := e.Frames(waitCtx, 0, func(frame api.Frame) error {
		text.add(frame.Data)
		if form == showOnePage && wasRunning && len(text.page) == pageBytes {
			return errPageFull
		}
		return nil
	})
	waitIsOver := waitCtx.Err() != nil && ctx.Err() == nil
	if err != nil && !waitIsOver && !errors.Is(err, errPageFull) {
		return outcome{}, err
	}

	out := outcome{
		ExitCode:   exec.ExitCode,
		Running:    exec.State == api.ExecRunning,
		Notes:      notesOn(exec),
		TotalBytes: text.total,
		Branch:     exec.Branch,
		ExecID:     exec.ID,
		Commit:     exec.CommitID,
	}
	complete := !out.Running
	if form == showOnePage {
		out.Output, out.NextOffset = text.pageText(complete)
	} else {
		out.Output, out.NextOffset = text.headAndTail(complete)
	}
	return out, nil
}

// notesOn returns what the model should know about a command beyond its output and its exit code.
func notesOn(exec api.Exec) []string {
	var notes []string
	if exec.RolledBack {
		notes = append(notes, "It was rolled back. Its commit can still be read and compared.")
	}
	if exec.TimedOut {
		notes = append(notes, "It ran into its timeout.")
	}
	if exec.OutOfMemory {
		notes = append(notes, "The machine ran out of memory.")
	}
	for _, refusal := range exec.Refused[:min(len(exec.Refused), maxRefusalNotes)] {
		notes = append(notes, fmt.Sprintf("The network refused %s: %s.", refusal.Target, refusal.Reason))
	}
	return notes
}
