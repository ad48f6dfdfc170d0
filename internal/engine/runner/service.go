package runner

import (
	"context"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file starts an image's service in a branch's own VM. The functions here run only in actions.

// startService serves `spawn --start`: it starts the service, and commits the machine once the service
// is ready. A machine whose service runs already gets neither a second copy nor a commit.
func (a *actor) startService(ctx context.Context) error {
	if a.machine.Link().Service().Runs() {
		u := a.record.NewUpdate()
		markStarted(&u)
		return a.record.Write(ctx, u)
	}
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
	u := a.record.NewUpdate()
	u.Branch.Reason, _, _ = strings.Cut(err.Error(), "\n")
	return a.record.Write(ctx, u)
}

func (a *actor) awaitService(ctx context.Context) error {
	if err := a.machine.Ready(ctx); err != nil {
		return err
	}
	row := a.record.Row()
	return a.runner.cfg.Booter.StartService(ctx, a.machine, row.Image, row.Env)
}
