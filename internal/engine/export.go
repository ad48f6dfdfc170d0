package engine

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// maxTransfers is how many exports an org runs at once, and how many imports. Each takes much memory.
const maxTransfers = 2

// Export writes a commit with its ancestors and their output. It wakes no branch.
// If some of the output is damaged, it calls warn before it writes, and leaves that out.
func (o *Org) Export(ctx context.Context, ref string, to io.Writer, warn func(string)) error {
	t, err := o.resolveNow(ctx, ref)
	if err != nil {
		return err
	}
	if err := o.awaitUpload(ctx, t.commit); err != nil {
		return err
	}
	slot, err := o.exports.take(ctx)
	if err != nil {
		return err
	}
	defer slot.release()
	var held holds
	defer held.release()
	line, printed, err := o.holdHistory(ctx, t.commit.ID, &held)
	if err != nil {
		return err
	}
	defer printed.release()
	views, err := o.commitViews(ctx, line...)
	if err != nil {
		return err
	}
	if warning := printed.warning(); warning != "" {
		warn(warning)
	}
	b := t.via
	w, err := bundle.NewWriter(slot.writer(to), bundle.Header{Name: b.Name, Labels: b.Labels, Image: b.Image, Env: b.Env, Network: b.Network, Idle: b.Idle})
	if err != nil {
		return err
	}
	if err := printed.writeTo(ctx, w); err != nil {
		// In a fleet, another host can collect the output in spite of holdLog.
		if _, gone := o.catalog.Commit(ctx, t.commit.ID); errors.Is(gone, catalog.ErrNotFound) {
			return released(b.ID)
		}
		return err
	}
	for i, c := range line {
		if err := w.Commit(ctx, o.store, bundle.Commit{ID: c.ID, Kind: c.Kind, OutputSeq: c.OutputSeq, CreatedAt: c.CreatedAt, Tags: views[i].Tags, CommitDetail: c.CommitDetail}); err != nil {
			return fmt.Errorf("export commit %s: %w", c.ID, err)
		}
	}
	return w.End()
}

// holdHistory returns a commit's line from the root on, and its output, which the caller must
// release. It adds the line's volumes to held, so that collections can run while a client reads them.
func (o *Org) holdHistory(ctx context.Context, commit string, held *holds) ([]catalog.Commit, *lineOutput, error) {
	resume, err := o.pauseGC(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer resume()
	line, err := o.catalog.History(ctx, commit)
	if err != nil {
		return nil, nil, err
	}
	if len(line) == 0 {
		return nil, nil, explainNaming(catalog.ErrNotFound, "", commit)
	}
	if line[len(line)-1].Expired {
		return nil, nil, expired(commit)
	}
	for _, c := range line {
		held.add(o.store, c.Volumes()...)
	}
	printed, err := o.holdOutput(ctx, line)
	return line, printed, err
}
