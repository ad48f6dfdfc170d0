package access

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Desktops works the displays of an org's branches. It is safe for concurrent use.
type Desktops struct {
	runner *runner.Runner
	repo   *repo.Repo
	budget *admission.Budget
}

// NewDesktops returns the Desktops of a Runner's org.
func NewDesktops(r *runner.Runner, stored *repo.Repo, budget *admission.Budget) *Desktops {
	return &Desktops{runner: r, repo: stored, budget: budget}
}

// Act wakes a branch, does one action on its desktop, and commits the branch with the screen that follows.
func (d *Desktops) Act(ctx context.Context, ref string, req api.DesktopRequest) (api.Commit, error) {
	action, err := desktop.Parse(req.DesktopAction, req.WaitMS)
	if err != nil {
		return api.Commit{}, err
	}
	if err := validate.Metadata(req.Metadata); err != nil {
		return api.Commit{}, err
	}
	if err := d.budget.CheckStorage(); err != nil {
		return api.Commit{}, err
	}
	v, err := d.runner.Visit(ctx, ref)
	if err != nil {
		return api.Commit{}, err
	}
	defer v.Leave()
	ctx, stop := v.StayAwake(ctx)
	defer stop()
	turn, err := v.Machine.Desktop().Begin(ctx, action)
	if err != nil {
		return api.Commit{}, err
	}
	defer turn.End()
	if action.Action != api.DesktopScreenshot {
		if err := v.BeginStep(ctx); err != nil {
			return api.Commit{}, err
		}
		if err := idempotency.Spend(ctx); err != nil {
			return api.Commit{}, err
		}
		endWork := v.Machine.Link().BeginWork()
		defer endWork()
	}
	// The action is finished even if the caller leaves, since half of it could leave a key held down.
	shot, err := turn.Do(context.WithoutCancel(ctx))
	if err != nil {
		return api.Commit{}, err
	}
	step := &api.DesktopStep{DesktopAction: action.DesktopAction, Width: shot.Width, Height: shot.Height}
	detail := catalog.CommitDetail{Message: action.String(), Metadata: req.Metadata, Desktop: step}
	return v.Commit(ctx, catalog.Commit{Kind: api.KindDesktop, CommitDetail: detail}, shot.PNG)
}

// LiveScreen writes a running branch's screen as a PNG. That does not count as use of the branch.
func (d *Desktops) LiveScreen(ctx context.Context, ref string, w io.Writer) error {
	state, m, err := d.runner.Peek(ctx, ref)
	if err != nil {
		return err
	}
	if m == nil || state != api.StateRunning {
		return api.Errorf(api.CodeNoDesktop, "the branch is %s, so it has no live screen", state).
			WithHint("Resume it, or take a screenshot, which wakes it.")
	}
	shot, err := m.Desktop().Screenshot(ctx)
	if err != nil {
		return err
	}
	_, err = w.Write(shot.PNG)
	return err
}

// StoredScreen writes the PNG that the last step up to a ref holds.
func (d *Desktops) StoredScreen(ctx context.Context, ref string, w io.Writer) error {
	step, err := d.repo.ResolveLastStep(ctx, ref)
	if err != nil {
		return err
	}
	if step.Desktop == nil {
		return api.Errorf(api.CodeNotFound, "commit %s is of kind %s, and has no screenshot", step.ID, step.Kind).
			WithHint("`ramet log --kind desktop` lists those that have one, and `ramet desktop screenshot` takes one.")
	}
	step, held, err := d.repo.Open(ctx, step.ID)
	if err != nil {
		return err
	}
	defer held.Release()
	png, err := d.repo.Store.ReadAll(step.Screen)
	if err != nil {
		return err
	}
	_, err = w.Write(png)
	return err
}
