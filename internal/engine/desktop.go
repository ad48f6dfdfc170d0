package engine

import (
	"cmp"
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// ActOnDesktop wakes a branch, does one action on its desktop, and commits it with the screen after it.
func (o *Org) ActOnDesktop(ctx context.Context, ref string, req api.DesktopRequest) (made api.Commit, err error) {
	action, err := desktop.Parse(req.DesktopAction, req.WaitMS)
	if err = cmp.Or(err, checkMetadata(req.Metadata), o.checkStorage()); err != nil {
		return made, err
	}
	v, err := o.visit(ctx, ref)
	if err != nil {
		return made, err
	}
	defer v.leave()
	ctx, stop := v.stayAwake(ctx)
	defer stop()
	turn, err := v.machine.Desktop().Begin(ctx, action)
	if err != nil {
		return made, err
	}
	defer turn.End()
	if action.Action != api.DesktopScreenshot {
		if err := v.beginStep(ctx); err != nil {
			return made, err
		}
		if err := o.spendKey(ctx); err != nil {
			return made, err
		}
		defer v.machine.Link().BeginWork()()
	}
	shot, err := turn.Do(context.WithoutCancel(ctx)) // half an action could leave a key held down
	if err != nil {
		return made, err
	}
	step := &api.DesktopStep{DesktopAction: action.DesktopAction, Width: shot.Width, Height: shot.Height}
	c := catalog.Commit{Kind: api.KindDesktop, CommitDetail: catalog.CommitDetail{Message: action.String(), Metadata: req.Metadata, Desktop: step}}
	return v.commit(ctx, c, extras{screenshot: shot.PNG})
}

// Screen writes a running branch's screen as a PNG. That does not count as use of the branch.
func (o *Org) Screen(ctx context.Context, ref string, w io.Writer) error {
	a, err := o.living(ctx, ref)
	if err != nil {
		return err
	}
	defer a.done()
	now := a.now()
	if now.machine == nil || now.row.State != api.StateRunning {
		return api.Errorf(api.CodeNoDesktop, "the branch is %s, so it has no live screen", now.row.State).WithHint("Resume it, or take a screenshot, which wakes it.")
	}
	shot, err := now.machine.Desktop().Look(ctx)
	if err == nil {
		_, err = w.Write(shot.PNG)
	}
	return err
}

// Screenshot writes the PNG that a commit holds.
func (o *Org) Screenshot(ctx context.Context, ref string, w io.Writer) error {
	t, err := o.resolve(ctx, ref)
	if err == nil {
		t.commit, err = o.lastStep(ctx, t.commit)
	}
	if err != nil {
		return err
	}
	if t.commit.Desktop == nil {
		return api.Errorf(api.CodeNotFound, "commit %s is of kind %s, and has no screenshot", t.commit.ID, t.commit.Kind).
			WithHint("`ramet log --kind desktop` lists those that have one, and `ramet desktop screenshot` takes one.")
	}
	c, held, err := o.holdCommit(ctx, t.commit.ID)
	if err != nil {
		return err
	}
	defer held.release()
	png, err := o.store.ReadAll(c.Screen)
	if err == nil {
		_, err = w.Write(png)
	}
	return err
}
