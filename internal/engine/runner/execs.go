package runner

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Execs serves users' calls about commands. It is safe for concurrent use.
type Execs struct{ runner *Runner }

// NewExecs returns the Execs of a Runner.
func NewExecs(r *Runner) *Execs { return &Execs{runner: r} }

func execView(e catalog.Exec) api.Exec {
	return api.Exec{
		ID:         e.ID,
		Branch:     e.Branch,
		State:      e.State,
		Invocation: e.Invocation,
		Outcome:    e.Outcome,
		Stdin:      e.Stdin,
		Terminal:   e.Terminal,
		CommitID:   e.CommitID,
		RolledBack: e.RolledBack,
		Error:      e.Error,
		Refused:    e.Refused,
		StartedAt:  e.StartedAt,
		EndedAt:    e.EndedAt,
	}
}

// execOf returns the row of a running command.
func execOf(branch string, c guestlink.Command) catalog.Exec {
	return catalog.Exec{
		Branch:     branch,
		ID:         c.ID,
		State:      api.ExecRunning,
		StartedAt:  c.StartedAt,
		ExecDetail: catalog.ExecDetail{Invocation: c.Invocation, Stdin: c.Stdin, Terminal: c.Terminal, AfterSeq: c.AfterSeq},
	}
}

// Get describes one exec, given its id or the start of its id.
func (x *Execs) Get(ctx context.Context, ref, id string) (api.Exec, error) {
	a, err := x.runner.findLiving(ctx, ref)
	if err != nil {
		return api.Exec{}, err
	}
	defer a.done()
	e, err := a.record.FindExec(ctx, id)
	return execView(e), err
}

// List lists a branch's execs that are in a state, or all of them if the state is empty.
func (x *Execs) List(ctx context.Context, ref string, state api.ExecState) ([]api.Exec, error) {
	a, err := x.runner.findLiving(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer a.done()
	execs, err := a.record.Execs(ctx, state)
	views := []api.Exec{}
	for _, e := range execs {
		views = append(views, execView(e))
	}
	return views, err
}

// Process is a running command as its guest knows it.
type Process struct {
	Exec       string
	PID        int64
	Terminal   bool
	Invocation api.Invocation
	Env        map[string]string
	Metadata   map[string]string
}

// Processes wakes a branch, and lists its running commands.
func (x *Execs) Processes(ctx context.Context, ref string) (list []Process, err error) {
	v, err := x.runner.Visit(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer v.Leave()
	for _, c := range v.Machine.Link().Running() {
		list = append(
			list,
			Process{Exec: c.ID, PID: pidOf(&c), Terminal: c.Terminal, Invocation: c.Invocation, Env: c.Env, Metadata: c.Metadata},
		)
	}
	return list, nil
}

// pidOf returns a command's process id. If the guest has not reported a valid id, it derives an id
// from the command's handle. That id is above Linux's limit, so no real process has it.
func pidOf(c *guestlink.Command) int64 {
	const pidLimit = 1 << 22
	if c.PID > 0 && c.PID < pidLimit {
		return c.PID
	}
	return pidLimit + int64(c.Handle%(1<<30))
}
