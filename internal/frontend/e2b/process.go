package e2b

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/runner"
)

// This file serves envd's process service. Each of E2B's processes is one of Ramet's execs.

const (
	processService = "/process.Process/"
	// tagKey is the key in an exec's metadata that holds the tag of E2B's process.
	tagKey = "e2b.tag"
)

type (
	processConfig struct {
		Cmd  string            `json:"cmd"`
		Args []string          `json:"args,omitempty"`
		Envs map[string]string `json:"envs,omitempty"`
		Cwd  string            `json:"cwd,omitempty"`
	}
	pty struct {
		Size struct{ Cols, Rows uint16 }
	}
	startRequest struct {
		Process processConfig
		PTY     *pty
		Tag     string
		Stdin   *bool
	}
	// processRequest has the fields of all the requests about a running process.
	processRequest struct {
		Process struct {
			PID int64
			Tag string
		}
		PTY    *pty
		Input  struct{ Stdin, PTY []byte }
		Signal string
	}
	// inputEvent is a message of StreamInput. Start names the process, and Data carries input for it.
	inputEvent  struct{ Start, Data *processRequest }
	processInfo struct {
		Config processConfig `json:"config"`
		PID    int64         `json:"pid"`
		Tag    string        `json:"tag,omitempty"`
	}
)

func (s *Server) processRoutes() {
	keepAlive := processEvent("keepalive", empty{})
	streaming(s, processService+"Start", keepAlive, startProcess)
	streaming(s, processService+"Connect", keepAlive, connectToProcess)
	unary(s, processService+"List", listProcesses)
	unary(s, processService+"Update", onProcess(resizeTerminal))
	unary(s, processService+"SendInput", onProcess(writeInput))
	unary(s, processService+"CloseStdin", onProcess(closeInput))
	unary(s, processService+"SendSignal", onProcess(sendSignal))

	const method = processService + "StreamInput"
	serve := func(ctx context.Context, stream *connect.ClientStream[inputEvent]) (*empty, error) {
		return &empty{}, s.rpcError(ctx, streamInput(ctx, stream))
	}
	s.envd.Handle(method, connect.NewClientStreamHandlerSimple(method, serve, rpcOptions))
}

func processEvent(kind string, value any) object { return object{"event": object{kind: value}} }

// size returns the terminal's size, which is 80 by 24 unless the client gives one.
func (p *pty) size() api.TerminalSize {
	return api.TerminalSize{Rows: int(cmp.Or(p.Size.Rows, 24)), Cols: int(cmp.Or(p.Size.Cols, 80))}
}

// standardEnv returns the variables that E2B gives every process.
func standardEnv(sb *sandbox) map[string]string {
	return map[string]string{
		"E2B_SANDBOX":     "true",
		"E2B_SANDBOX_ID":  sb.id,
		"E2B_TEMPLATE_ID": sb.currentRecord().Template,
	}
}

func startProcess(ctx context.Context, in *startRequest, send sendFunc) error {
	req, err := in.execRequest(ctx)
	if err != nil {
		return err
	}
	execID, pid, err := org(ctx).Execs.StartProcess(ctx, sandboxOf(ctx).id, req)
	if err != nil {
		return err
	}
	p := runner.Process{Exec: execID, PID: pid, Terminal: in.PTY != nil}
	return followProcess(ctx, p, allOutput, send)
}

// execRequest translates the request. The call's deadline becomes the command's timeout.
func (in *startRequest) execRequest(ctx context.Context) (api.ExecRequest, error) {
	req := api.ExecRequest{
		Argv:  append([]string{in.Process.Cmd}, in.Process.Args...),
		Cwd:   in.Process.Cwd,
		User:  userOf(ctx),
		Env:   standardEnv(sandboxOf(ctx)),
		Stdin: in.PTY != nil || !isFalse(in.Stdin),
	}
	maps.Copy(req.Env, in.Process.Envs)
	if in.PTY != nil {
		req.Terminal = new(in.PTY.size())
	}
	if in.Tag != "" {
		req.Metadata = map[string]string{tagKey: in.Tag}
	}
	if deadline, ok := ctx.Deadline(); ok {
		// A timeout of zero would mean no limit.
		req.TimeoutMS = min(max(time.Until(deadline), time.Millisecond), maxTimeout).Milliseconds()
	}
	if req.Cwd == "~" || strings.HasPrefix(req.Cwd, "~/") {
		// The guest knows the user's home, and expands the tilde when it describes a path.
		folder, err := files(ctx).Describe(ctx, req.Cwd)
		if err != nil {
			return req, invalid("cannot run in %.200q: %v", req.Cwd, err)
		}
		req.Cwd = folder.Absolute
	}
	return req, nil
}

func connectToProcess(ctx context.Context, in *processRequest, send sendFunc) error {
	p, err := in.findProcess(ctx)
	if err != nil {
		return err
	}
	return followProcess(ctx, p, newOutputOnly, send)
}

// outputScope says whether followProcess sends what a process printed before the call.
type outputScope int

const (
	allOutput outputScope = iota
	newOutputOnly
)

// followProcess sends a process's start event, its output, and its end event.
func followProcess(ctx context.Context, p runner.Process, scope outputScope, send sendFunc) error {
	output, err := org(ctx).Streams.ExecOutput(ctx, sandboxOf(ctx).id, p.Exec)
	if err != nil {
		return err
	}
	defer output.Close()
	var afterSeq uint64
	if scope == newOutputOnly {
		// A page of no frames still says where the output ends.
		page, err := output.Page(0, 0)
		if err != nil {
			return err
		}
		afterSeq = page.HeadSeq
	}
	if err := send(processEvent("start", object{"pid": p.PID})); err != nil {
		return err
	}
	final, err := output.Stream(ctx, afterSeq, true, func(frames []api.Frame) error {
		for _, frame := range frames {
			stream := string(frame.Stream)
			if p.Terminal {
				stream = "pty"
			}
			if err := send(processEvent("data", object{stream: frame.Data})); err != nil {
				return err
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case final.Error != nil:
		return final.Error
	case final.TimedOut:
		return context.DeadlineExceeded
	}
	return send(endEvent(final.Outcome))
}

func endEvent(outcome api.Outcome) object {
	exitCode := *outcome.ExitCode
	end := object{"exitCode": exitCode, "exited": true, "status": fmt.Sprint("exit status ", exitCode)}
	if outcome.Signal != "" {
		end = object{"exitCode": -1, "exited": false, "status": "signal: " + unix.SignalNum(outcome.Signal).String()}
	}
	if exitCode != 0 {
		end["error"] = end["status"]
	}
	return processEvent("end", end)
}

func listProcesses(ctx context.Context, _ *empty) (object, error) {
	sb := sandboxOf(ctx)
	running, err := org(ctx).Execs.Processes(ctx, sb.id)
	if err != nil {
		return nil, err
	}
	standard := standardEnv(sb)
	list := []processInfo{}
	for _, p := range running {
		argv := p.Invocation.Argv
		if len(argv) == 0 {
			// The process was started with a command line, through Ramet's own API.
			argv = []string{"/bin/sh", "-c", p.Invocation.Command}
		}
		env := maps.Clone(p.Env)
		maps.DeleteFunc(env, func(name, _ string) bool { return standard[name] != "" })
		list = append(list, processInfo{
			Config: processConfig{Cmd: argv[0], Args: argv[1:], Envs: env, Cwd: p.Invocation.Cwd},
			PID:    p.PID,
			Tag:    p.Metadata[tagKey],
		})
	}
	return object{"processes": list}, nil
}

// findProcess returns the running process that has the request's pid or its tag.
func (in *processRequest) findProcess(ctx context.Context) (runner.Process, error) {
	running, err := org(ctx).Execs.Processes(ctx, sandboxOf(ctx).id)
	if err != nil {
		return runner.Process{}, err
	}
	wanted := in.Process
	for _, p := range running {
		if p.PID == wanted.PID || (wanted.Tag != "" && p.Metadata[tagKey] == wanted.Tag) {
			return p, nil
		}
	}
	name := cmp.Or(wanted.Tag, fmt.Sprint("with pid ", wanted.PID))
	return runner.Process{}, fail(http.StatusNotFound, "process %.200s not found", name)
}

// onProcess returns a handler that finds the request's process and passes it to act.
func onProcess(
	act func(context.Context, runner.Process, *processRequest) error,
) func(context.Context, *processRequest) (empty, error) {
	return func(ctx context.Context, in *processRequest) (empty, error) {
		p, err := in.findProcess(ctx)
		if err != nil {
			return empty{}, err
		}
		return empty{}, act(ctx, p, in)
	}
}

func resizeTerminal(ctx context.Context, p runner.Process, in *processRequest) error {
	if in.PTY == nil {
		return nil
	}
	return org(ctx).Execs.ResizeTerminal(ctx, sandboxOf(ctx).id, p.Exec, in.PTY.size())
}

func writeInput(ctx context.Context, p runner.Process, in *processRequest) error {
	data := slices.Concat(in.Input.Stdin, in.Input.PTY)
	return org(ctx).Execs.WriteInput(ctx, sandboxOf(ctx).id, p.Exec, runner.AtEndOfInput, data)
}

func closeInput(ctx context.Context, p runner.Process, _ *processRequest) error {
	return org(ctx).Execs.CloseInput(ctx, sandboxOf(ctx).id, p.Exec)
}

func sendSignal(ctx context.Context, p runner.Process, in *processRequest) error {
	signal := strings.TrimPrefix(in.Signal, "SIGNAL_")
	if err := org(ctx).Execs.Signal(ctx, sandboxOf(ctx).id, p.Exec, signal); err != nil {
		return err
	}
	if signal == "SIGKILL" {
		// Wait for the process to end, however it does, so that the client's next call finds it gone.
		_ = followProcess(ctx, p, newOutputOnly, func(object) error { return nil })
	}
	return nil
}

func streamInput(ctx context.Context, stream *connect.ClientStream[inputEvent]) error {
	var p runner.Process
	for stream.Receive() {
		var err error
		switch event := stream.Msg(); {
		case event.Start != nil:
			p, err = event.Start.findProcess(ctx)
		case event.Data != nil && p.Exec == "":
			err = invalid("the stream names no process")
		case event.Data != nil:
			err = writeInput(ctx, p, event.Data)
		}
		if err != nil {
			return err
		}
	}
	return stream.Err()
}
