package runner

import (
	"context"
	"maps"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file starts an image's service in a branch's own VM. The actor's methods here run only in actions.

// startService serves `spawn --start`: it starts the service, and commits the machine once the service
// is ready. A service that runs already gets no second copy, but it too must be ready.
func (a *actor) startService(ctx context.Context) error {
	if err := a.awaitService(ctx); err != nil {
		return err
	}
	ready := catalog.Commit{Kind: api.KindManual, CommitDetail: catalog.CommitDetail{Message: "the service is ready"}}
	return a.committer.commit(idempotency.WithoutKey(ctx), ready, commitOptions{amend: markStarted})
}

func markStarted(u *catalog.Update) {
	u.Branch.Image.Started = true
	u.Branch.AwaitsService = false
}

// restartService starts the service again in a VM that has booted from its disk. If the service fails,
// the branch's reason says so and the machine stays up, so that its user can mend it.
func (a *actor) restartService(ctx context.Context) error {
	err := a.awaitService(ctx)
	switch {
	case err == nil:
		return nil
	case a.machine.Err() != nil:
		return a.machine.Err()
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return a.writeReason(ctx, err.Error())
}

// writeReason makes the first line of a text the branch's reason, until its next VM starts.
func (a *actor) writeReason(ctx context.Context, text string) error {
	u := a.record.NewUpdate()
	u.Branch.Reason, _, _ = strings.Cut(text, "\n")
	return a.record.Write(ctx, u)
}

func (a *actor) awaitService(ctx context.Context) error {
	if err := a.machine.Ready(ctx); err != nil {
		return err
	}
	row := a.record.Row()
	return a.runner.cfg.Booter.StartService(ctx, a.machine, row.Image, row.Env)
}

// checkServiceGetsSettings refuses a `spawn --start` of a commit with its memory, if the commit's service
// runs and so cannot be given the spawn's variables or volumes.
func (c *Creator) checkServiceGetsSettings(ctx context.Context, from repo.Target, req api.SpawnRequest) error {
	if len(req.Volumes) == 0 && maps.Equal(from.Via.Env, repo.Overlay(from.Via.Env, req.Env)) {
		return nil
	}
	opened, held, err := c.runner.repo.Open(ctx, from.Commit.ID)
	if err != nil {
		return err
	}
	defer held.Release()
	link, err := c.runner.repo.LinkOf(opened.Machine)
	if err != nil || !link.Service.Runs() {
		return err
	}
	if len(req.Volumes) > 0 {
		return fault.Invalid("the service runs already in %s, so it cannot start with other volumes", from.Via.Image.Name).
			WithHint("Leave out --start. `ramet fork --cold` of the new branch then starts the service with them.")
	}
	return fault.Invalid("the service runs already in %s, so it cannot get other variables", from.Via.Image.Name).
		WithHint("`ramet fork --cold --env` boots the machine, and starts the service with them. " +
			"To give them only to commands, leave out --start.")
}
