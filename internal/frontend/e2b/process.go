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
	"github.com/ramet-vm/ramet/internal/engine"
)

// tagKey is where a command's metadata has its tag.
const tagKey = "e2b.tag"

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
	// processRequest is every request about a running process.
	processRequest struct {
		Process struct {
			PID int64
			Tag string
		}
		PTY    *pty
		Input  struct{ Stdin, PTY []byte }
		Signal string
	}
	processInfo struct {
		Config processConfig `json:"config"`
		PID    int64         `json:"pid"`
		Tag    string        `json:"tag,omitempty"`
	}
	// fields is a reply that needs no type.
	fields = map[string]any
)

func event(kind string, value any) fields { return fields{"event": fields{kind: value}} }

func (p *pty) size() api.TerminalSize {
	return api.TerminalSize{Rows: int(cmp.Or(p.Size.Rows, 24)), Cols: int(cmp.Or(p.Size.Cols, 80))}
}

// ownEnv is what E2B gives every process.
func ownEnv(b *sandbox) map[string]string {
	return map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": b.id, "E2B_TEMPLATE_ID": b.state().Template}
}

func (s *Server) processRoutes() {
	const service = "/process.Process/"
	streaming(s, service+"Start", event("keepalive", empty{}), start)
	streaming(s, service+"Connect", event("keepalive", empty{}), func(ctx context.Context, in *processRequest, send func(fields) error) error {
		p, err := in.find(ctx)
		if err != nil {
			return err
		}
		return follow(ctx, p, true, send)
	})
	unary(s, service+"List", listProcesses)
	control := func(method string, do func(ctx context.Context, o *engine.Org, branch string, p engine.Process, in *processRequest) error) {
		unary(s, service+method, func(ctx context.Context, in *processRequest) (empty, error) {
			p, err := in.find(ctx)
			if err == nil {
				err = do(ctx, org(ctx), sandboxOf(ctx).id, p, in)
			}
			return empty{}, err
		})
	}
	control("Update", func(ctx context.Context, o *engine.Org, branch string, p engine.Process, in *processRequest) error {
		if in.PTY == nil {
			return nil
		}
		return o.ResizeTerminal(ctx, branch, p.Exec, in.PTY.size())
	})
	control("SendInput", func(ctx context.Context, _ *engine.Org, _ string, p engine.Process, in *processRequest) error {
		return in.write(ctx, p)
	})
	control("CloseStdin", func(ctx context.Context, o *engine.Org, branch string, p engine.Process, _ *processRequest) error {
		return o.CloseInput(ctx, branch, p.Exec)
	})
	control("SendSignal", func(ctx context.Context, o *engine.Org, branch string, p engine.Process, in *processRequest) error {
		signal := strings.TrimPrefix(in.Signal, "SIGNAL_")
		if err := o.Signal(ctx, branch, p.Exec, signal); err != nil || signal != "SIGKILL" {
			return err
		}
		_ = follow(ctx, p, true, func(fields) error { return nil }) // so that the next call finds it gone
		return nil
	})
	s.envd.Handle(service+"StreamInput", connect.NewClientStreamHandlerSimple(service+"StreamInput", func(ctx context.Context, stream *connect.ClientStream[inputEvent]) (*empty, error) {
		return &empty{}, s.rpcError(ctx, streamInput(ctx, stream))
	}, rpcOptions))
}

func start(ctx context.Context, in *startRequest, send func(fields) error) (err error) {
	b, config := sandboxOf(ctx), in.Process
	req := api.ExecRequest{Argv: append([]string{config.Cmd}, config.Args...), Cwd: config.Cwd, User: userOf(ctx), Env: ownEnv(b), Stdin: in.PTY != nil || !isFalse(in.Stdin)}
	if maps.Copy(req.Env, config.Envs); in.PTY != nil {
		req.Terminal = new(in.PTY.size())
	}
	if in.Tag != "" {
		req.Metadata = map[string]string{tagKey: in.Tag}
	}
	if deadline, ok := ctx.Deadline(); ok {
		req.TimeoutMS = min(max(time.Until(deadline), time.Millisecond), maxTimeout).Milliseconds()
	}
	if strings.HasPrefix(req.Cwd+"/", "~/") {
		e, err := files(ctx).Describe(ctx, req.Cwd)
		if err != nil {
			return invalid("cannot run in %.200q: %v", req.Cwd, err)
		}
		req.Cwd = e.Absolute
	}
	p := engine.Process{Terminal: in.PTY != nil}
	if p.Exec, p.PID, err = org(ctx).StartProcess(ctx, b.id, req); err != nil {
		return err
	}
	return follow(ctx, p, false, send)
}

// follow sends a process's events, up to its end. The output is all of it, or only what is new.
func follow(ctx context.Context, p engine.Process, onlyNew bool, send func(fields) error) error {
	out, err := org(ctx).ExecOutput(ctx, sandboxOf(ctx).id, p.Exec)
	if err != nil {
		return err
	}
	defer out.Close()
	var seen api.OutputPage
	if onlyNew {
		seen, err = out.Page(0, 0)
	}
	if err = cmp.Or(err, send(event("start", fields{"pid": p.PID}))); err != nil {
		return err
	}
	final, err := out.Stream(ctx, seen.HeadSeq, true, func(frames []api.Frame) (err error) {
		for i := 0; i < len(frames) && err == nil; i++ {
			stream := string(frames[i].Stream)
			if p.Terminal {
				stream = "pty"
			}
			err = send(event("data", fields{stream: frames[i].Data}))
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case final.Error != nil:
		return final.Error
	case final.TimedOut:
		return context.DeadlineExceeded
	}
	end := fields{"exitCode": *final.ExitCode, "exited": true, "status": fmt.Sprint("exit status ", *final.ExitCode)}
	if final.Signal != "" {
		end = fields{"exitCode": -1, "exited": false, "status": "signal: " + unix.SignalNum(final.Signal).String()}
	}
	if *final.ExitCode != 0 {
		end["error"] = end["status"]
	}
	return send(event("end", end))
}

func listProcesses(ctx context.Context, _ *empty) (fields, error) {
	b := sandboxOf(ctx)
	running, err := org(ctx).Processes(ctx, b.id)
	list := []processInfo{}
	for _, p := range running {
		argv, env, own := p.Argv, maps.Clone(p.Env), ownEnv(b)
		if len(argv) == 0 { // Ramet's own client started it
			argv = []string{"/bin/sh", "-c", p.Command}
		}
		maps.DeleteFunc(env, func(name, _ string) bool { return own[name] != "" })
		list = append(list, processInfo{processConfig{argv[0], argv[1:], env, p.Cwd}, p.PID, p.Metadata[tagKey]})
	}
	return fields{"processes": list}, err
}

func (in *processRequest) find(ctx context.Context) (engine.Process, error) {
	running, err := org(ctx).Processes(ctx, sandboxOf(ctx).id)
	for _, p := range running {
		if p.PID == in.Process.PID || in.Process.Tag != "" && p.Metadata[tagKey] == in.Process.Tag {
			return p, nil
		}
	}
	return engine.Process{}, cmp.Or(err, error(fail(http.StatusNotFound, "process %.200s not found", cmp.Or(in.Process.Tag, fmt.Sprint("with pid ", in.Process.PID)))))
}

func (in *processRequest) write(ctx context.Context, p engine.Process) error {
	return org(ctx).WriteInput(ctx, sandboxOf(ctx).id, p.Exec, -1, slices.Concat(in.Input.Stdin, in.Input.PTY))
}

type inputEvent struct{ Start, Data *processRequest }

func streamInput(ctx context.Context, stream *connect.ClientStream[inputEvent]) (err error) {
	var p engine.Process
	for err == nil && stream.Receive() {
		switch e := stream.Msg(); {
		case e.Start != nil:
			p, err = e.Start.find(ctx)
		case e.Data != nil && p.Exec == "":
			err = invalid("the stream names no process")
		case e.Data != nil:
			err = e.Data.write(ctx, p)
		}
	}
	return cmp.Or(err, stream.Err())
}
