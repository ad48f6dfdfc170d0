package record

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Execs returns the branch's execs that are in a state, or all of them if the state is empty.
func (r *Record) Execs(ctx context.Context, state api.ExecState) ([]catalog.Exec, error) {
	execs, err := r.withPostponed(func() ([]catalog.Exec, error) { return r.repo.Catalog.Execs(ctx, r.id, state == api.ExecRunning) })
	return slices.DeleteFunc(execs, func(e catalog.Exec) bool { return state != "" && e.State != state }), err
}

// FindExec finds one of the branch's execs by its id or the start of its id.
func (r *Record) FindExec(ctx context.Context, id string) (e catalog.Exec, err error) {
	id = strings.TrimSpace(id)
	matches, err := r.withPostponed(func() ([]catalog.Exec, error) { return r.repo.Catalog.ExecsByPrefix(ctx, r.id, id) })
	if err == nil {
		e, err = repo.OnlyMatch(id, matches, func(e catalog.Exec) string { return e.ID })
	}
	return e, fault.OrMissing(err, api.Errorf(api.CodeNotFound, "branch %s has no exec %.200q", r.id, id).
		WithHint("`ramet ps %s --all` lists them.", r.id))
}

// withPostponed returns the rows that read gives, updated with the changes that could not be written.
func (r *Record) withPostponed(read func() ([]catalog.Exec, error)) ([]catalog.Exec, error) {
	// These are taken first. Otherwise a write between the two steps would hide a change from both.
	r.mu.Lock()
	postponed := r.postponedExecs
	r.mu.Unlock()
	execs, err := read()
	for i, e := range execs {
		if later, ok := postponed[e.ID]; ok {
			execs[i] = later
		}
	}
	return execs, err
}

// The rows of the commands in the branch's VM are also kept in memory, so that a command's end can be
// reported even while the catalog cannot be read. Each write and each postponement updates them.

// ResetCommands says which commands a new VM starts with.
func (r *Record) ResetCommands(running []catalog.Exec) {
	clear(r.commands)
	r.trackCommands(running)
}

// Command returns the row of a command in the branch's VM.
func (r *Record) Command(id string) (e catalog.Exec, running bool) {
	e, running = r.commands[id]
	return e, running
}

// Commands returns the rows of all commands in the branch's VM, in no order.
func (r *Record) Commands() []catalog.Exec { return slices.Collect(maps.Values(r.commands)) }

func (r *Record) trackCommands(execs []catalog.Exec) {
	for _, e := range execs {
		if e.State == api.ExecRunning {
			r.commands[e.ID] = e
		} else {
			delete(r.commands, e.ID)
		}
	}
}
