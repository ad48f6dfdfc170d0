package engine

import (
	"context"
	"fmt"
	"io"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/bundle"
	"github.com/ramet-vm/ramet/internal/catalog"
)

// maxTransfers is how many exports an org runs at once, and how many imports. Each takes much memory.
const maxTransfers = 2

// Export writes a commit with its ancestors and their output. It wakes no branch.
func (o *Org) Export(ctx context.Context, ref string, to io.Writer) error {
	give, err := o.exports.take(ctx)
	if err != nil {
		return err
	}
	defer give()
	t, line, held, err := o.holdHistory(ctx, ref)
	defer held.release()
	if err != nil {
		return err
	}
	views, err := o.commitViews(ctx, line...)
	if err != nil {
		return err
	}
	maker, err := o.catalog.Branch(ctx, t.commit.Branch)
	if err != nil {
		return err
	}
	printed, err := (&Output{org: o, last: t.commit.OutputSeq}).open(ctx, maker, t.commit.OutputSeq)
	if err != nil {
		return err
	}
	defer printed.Close()
	b := t.via
	w, err := bundle.NewWriter(to, bundle.Header{Name: b.Name, Labels: b.Labels, Image: b.Image, Env: b.Env, Network: b.Network, Idle: b.Idle})
	if err == nil {
		_, err = printed.Stream(ctx, 0, false, func(frames []api.Frame) (err error) {
			for i := 0; i < len(frames) && err == nil; i++ {
				err = w.Frame(frames[i])
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	for i, c := range line {
		if err := w.Commit(ctx, o.store, bundle.Commit{ID: c.ID, Kind: c.Kind, OutputSeq: c.OutputSeq, CreatedAt: c.CreatedAt, Tags: views[i].Tags, CommitDetail: c.CommitDetail}); err != nil {
			return fmt.Errorf("export commit %s: %w", c.ID, err)
		}
	}
	return w.End()
}

func (o *Org) holdHistory(ctx context.Context, ref string) (t target, line []catalog.Commit, held holds, err error) {
	resume, err := o.pauseGC(ctx)
	if err != nil {
		return t, nil, nil, err
	}
	defer resume()
	if t, err = o.resolve(ctx, ref); err == nil && t.commit.Expired {
		err = expired(t.commit.ID)
	} else if err == nil {
		err = o.awaitUpload(ctx, t.commit)
	}
	if err == nil {
		line, err = o.catalog.History(ctx, t.commit.ID)
	}
	for _, c := range line {
		held.add(o.store, c.Volumes()...)
	}
	return t, line, held, err
}
