package history

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// DryRun runs a command on a fork of a branch, and says what it printed and changed.
func (h *History) DryRun(ctx context.Context, branch string, req api.DryRunRequest) (api.DryRun, error) {
	trial, err := h.Try(ctx, branch, req)
	if err != nil {
		return api.DryRun{}, err
	}
	run := api.DryRun{Commit: *trial.Commit, Printed: trial.Printed}
	run.Diff, err = h.Diff(ctx, run.Commit.ID, api.DiffOptions{})
	if err != nil && ctx.Err() == nil {
		// The command has run, so its result is returned even without a complete diff.
		run.Diff.Truncated = true
		run.Diff.Warnings = []string{"the command ran, but its diff failed: " + err.Error()}
		return run, nil
	}
	return run, err
}
