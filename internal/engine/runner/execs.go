package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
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
	e, err := a.findExec(ctx, id)
	return execView(e), err
}

// List lists a branch's execs that are in a state, or all of them if the state is empty.
func (x *Execs) List(ctx context.Context, ref string, state api.ExecState) ([]api.Exec, error) {
	a, err := x.runner.findLiving(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer a.done()
	execs, err := a.readExecs(func() ([]catalog.Exec, error) { return a.repo.Catalog.Execs(ctx, a.id, state == api.ExecRunning) })
	views := []api.Exec{}
	for _, e := range execs {
		if state == "" || e.State == state {
			views = append(views, execView(e))
		}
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

// pidOf returns a command's process id. A command for which the guest has named no possible id gets
// one that is its own, and beyond any that Linux gives.
func pidOf(c *guestlink.Command) int64 {
	const pidLimit = 1 << 22
	if c.PID > 0 && c.PID < pidLimit {
		return c.PID
	}
	return pidLimit + int64(c.Handle%(1<<30))
}

// readExecs returns the rows that read gives, updated with the changes that could not be written.
func (a *actor) readExecs(read func() ([]catalog.Exec, error)) ([]catalog.Exec, error) {
	// These are taken first. Otherwise a write between the two steps would hide a change from both.
	unsaved := a.view().unsavedExecs
	execs, err := read()
	for i, e := range execs {
		if later, ok := unsaved[e.ID]; ok {
			execs[i] = later
		}
	}
	return execs, err
}

// runningExecs returns the commands whose end has not been reported.
func (a *actor) runningExecs(ctx context.Context) ([]catalog.Exec, error) {
	execs, err := a.readExecs(func() ([]catalog.Exec, error) { return a.repo.Catalog.Execs(ctx, a.id, true) })
	return slices.DeleteFunc(execs, func(e catalog.Exec) bool { return e.State != api.ExecRunning }), err
}

// findExec finds one of the branch's execs by its id or the start of its id.
func (a *actor) findExec(ctx context.Context, id string) (e catalog.Exec, err error) {
	id = strings.TrimSpace(id)
	matches, err := a.readExecs(func() ([]catalog.Exec, error) { return a.repo.Catalog.ExecsByPrefix(ctx, a.id, id) })
	if err == nil {
		e, err = repo.OnlyMatch(id, matches, func(e catalog.Exec) string { return e.ID })
	}
	return e, fault.OrMissing(err, api.Errorf(api.CodeNotFound, "branch %s has no exec %.200q", a.id, id).
		WithHint("`ramet ps %s --all` lists them.", a.id))
}
