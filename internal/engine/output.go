package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// A page ends with the block that takes it past pageBytes.
const pageBytes = 1 << 20

// Output reads what a branch, a commit or an exec printed. It never holds
// a branch up. It is for one goroutine, and must be closed.
type Output struct {
	// Notice, unless it is nil, is called by Stream when the command that it follows stands still.
	Notice func(text string)

	org   *Org
	actor *actor // nil for a commit, whose output is complete
	parts []part // oldest first

	execID      string // if it is not empty, the frames of others are left out
	interactive bool   // that exec is a terminal on which somebody can type
	after       uint64 // no frame up to this one belongs
	last        uint64 // nor any past this one, without an actor
}

// part is one branch's own frames, which follow after.
type part struct {
	after uint64
	log   *output.Log
}

// Output opens all that a branch printed or, if ref is not a branch, what that
// commit's command printed. For a commit with no command, that is what came
// since its parent. A sleep, a checkpoint or a rollback stands for the last step,
// unless ref is its id.
func (o *Org) Output(ctx context.Context, ref string) (*Output, error) {
	t, err := o.resolve(ctx, ref)
	if err == nil && !t.isBranch {
		t.commit, err = o.stepToReplay(ctx, strings.TrimSpace(ref), t.commit)
	}
	if err == nil {
		err = o.awaitUpload(ctx, t.commit)
	}
	if err != nil {
		return nil, err
	}
	out, c := &Output{org: o}, t.commit
	if t.isBranch {
		out.actor, err = o.actorOf(ctx, t.via.ID)
	} else {
		out.execID, out.after, out.last = c.ExecID, c.AfterSeq, c.OutputSeq
		t.via, err = o.catalog.Branch(ctx, c.Branch)
	}
	if err != nil {
		return nil, err
	}
	return out.open(ctx, t.via, c.OutputSeq)
}

// stepToReplay returns the commit whose output is meant by ref, which resolves to c.
func (o *Org) stepToReplay(ctx context.Context, ref string, c catalog.Commit) (catalog.Commit, error) {
	if c.Kind.IsStep() && c.Kind != api.KindRollback {
		return c, nil
	}
	if strings.HasPrefix(c.ID, strings.ToLower(ref)) {
		_, err := o.catalog.Tag(ctx, ref) // a tag can look like the start of an id
		if err != nil {
			return c, ignoreMissing(err)
		}
	}
	step, err := o.lastStep(ctx, c)
	if err != nil || step.Kind != api.KindRollback {
		return step, err
	}
	return o.catalog.Commit(ctx, step.Parent) // the command that failed
}

// ExecOutput opens what one command prints.
func (o *Org) ExecOutput(ctx context.Context, ref, id string) (*Output, error) {
	a, err := o.living(ctx, ref)
	if err != nil {
		return nil, err
	}
	row := a.now().row
	var head catalog.Commit
	e, err := a.findExec(ctx, id)
	if err == nil {
		head, err = o.catalog.Commit(ctx, row.Head)
	}
	if err == nil {
		err = o.awaitUpload(ctx, head)
	}
	if err != nil {
		a.done()
		return nil, err
	}
	return (&Output{org: o, actor: a, execID: e.ID, interactive: e.Terminal && e.Stdin, after: e.AfterSeq}).open(ctx, row, head.OutputSeq)
}

// open finds the logs of b, whose commits reach frame committed, and of as many
// of its ancestors as are needed.
func (out *Output) open(ctx context.Context, b catalog.Branch, committed uint64) (_ *Output, err error) {
	for err == nil {
		p := part{after: b.BaseSeq}
		if p.log, err = out.org.logs.Log(b.ID, committed); err != nil {
			break
		}
		if out.parts = append(out.parts, p); b.BaseSeq <= out.after {
			slices.Reverse(out.parts)
			return out, nil
		}
		committed = b.BaseSeq
		b, err = out.org.catalog.Branch(ctx, b.BaseBranch)
	}
	out.Close()
	return nil, err
}

// Close ends the reading.
func (out *Output) Close() {
	if out.actor != nil {
		out.actor.done()
	}
}

func (out *Output) own() *output.Log { return out.parts[len(out.parts)-1].log }

func (out *Output) head() uint64 {
	if out.actor == nil {
		return out.last
	}
	return out.own().Head()
}

// next returns the frames that belong from one block, which starts after after
// and ends at or before last, and the number at which it ends.
func (out *Output) next(after, last uint64) (frames []api.Frame, end uint64, err error) {
	i := len(out.parts) - 1
	for ; out.parts[i].after > after; i-- {
		last = min(last, out.parts[i].after)
	}
	if frames, err = out.parts[i].log.Read(after+1, last); err != nil {
		return nil, after, explainLoss(err, out.actor)
	}
	end = frames[len(frames)-1].Seq
	return slices.DeleteFunc(frames, func(f api.Frame) bool { return out.execID != "" && f.ExecID != out.execID }), end, nil
}

// explainLoss blames a failed read on the release of a branch, which may be nil,
// and a collection since.
func explainLoss(err error, a *actor) error {
	if a != nil && a.phase() == api.StateReleased {
		return released(a.id)
	}
	return err
}

// Page returns up to limit frames after a number.
func (out *Output) Page(after uint64, limit int) (api.OutputPage, error) {
	page := api.OutputPage{Items: []api.Frame{}, HeadSeq: out.head()}
	page.NextSeq = min(max(after, out.after), page.HeadSeq)
	for size := 0; page.NextSeq < page.HeadSeq && size < pageBytes && len(page.Items) < limit; {
		frames, end, err := out.next(page.NextSeq, page.HeadSeq)
		if err != nil {
			return page, err
		}
		for _, f := range frames {
			size += len(f.Data)
		}
		page.Items, page.NextSeq = append(page.Items, frames...), end
	}
	if len(page.Items) > limit {
		page.Items, page.NextSeq = page.Items[:limit], page.Items[limit-1].Seq
	}
	return page, nil
}

// Stream calls each with the frames after a number. With follow it waits for more, until the
// branch is released or the exec has ended, whose final state it returns.
//
// If only a stop or a crash keeps the exec from running, Stream wakes the branch, so that a client
// rides out a restart. If the branch was put to sleep, it fails with api.CodeBranchHibernated.
func (out *Output) Stream(ctx context.Context, after uint64, follow bool, each func([]api.Frame) error) (final *api.Exec, err error) {
	after = max(after, out.after)
	if !follow || out.actor == nil {
		return nil, out.send(ctx, &after, out.head(), each)
	}
	if out.interactive {
		defer out.actor.audience.join(out.execID)()
	}
	w := waiter{actor: out.actor, notice: out.Notice}
	for {
		now := out.actor.now()
		exec, complete, err := out.look(ctx, now)
		if err != nil {
			return nil, err
		}
		last := out.head()
		if complete && exec.ID != "" {
			final, last = new(execView(exec)), min(last, exec.LastSeq)
		}
		if err := out.send(ctx, &after, last, each); err != nil || complete {
			return final, err
		}
		var again <-chan time.Time
		if exec.ID != "" {
			if again, err = w.attend(ctx, now, exec); err != nil {
				return nil, err
			}
		}
		if err := out.sendUntil(ctx, now.changed, again, &after, each); err != nil {
			return nil, err
		}
	}
}

// sendUntil sends frames as they come, until the branch has changed or it is time to look again.
func (out *Output) sendUntil(ctx context.Context, changed <-chan struct{}, again <-chan time.Time, after *uint64, each func([]api.Frame) error) error {
	for {
		grew := out.own().Grew() // first, so that nothing is missed that comes while frames are sent
		if err := out.send(ctx, after, out.head(), each); err != nil {
			return err
		}
		select {
		case <-grew:
		case <-changed:
			return nil
		case <-again:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// send calls each with the frames after a number, which it moves on up to last.
func (out *Output) send(ctx context.Context, after *uint64, last uint64, each func([]api.Frame) error) error {
	for *after < last {
		frames, end, err := out.next(*after, last)
		if err != nil {
			return err
		}
		*after = end
		if len(frames) > 0 {
			if err := each(frames); err != nil {
				return err
			}
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
	}
	return nil
}

// look reports whether no more output can come.
func (out *Output) look(ctx context.Context, now moment) (exec catalog.Exec, complete bool, err error) {
	if err := out.actor.checkHere(); err != nil {
		return exec, false, err
	}
	if out.execID == "" {
		return exec, now.row.State == api.StateReleased, nil
	}
	if exec, err = out.actor.findExec(ctx, out.execID); err != nil && out.actor.phase() == api.StateReleased {
		err = released(out.actor.id)
	}
	return exec, exec.State != api.ExecRunning, err
}
