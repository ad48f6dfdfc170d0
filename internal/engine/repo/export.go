package repo

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// maxTransfers is how many exports an org runs at once, and how many imports. Each takes much memory.
const maxTransfers = 2

// Exporter writes lines of history to files. It is safe for concurrent use.
type Exporter struct {
	repo      *Repo
	collector *Collector
	live      LiveBranches
	slots     *admission.Slots
}

// NewExporter returns the Exporter of a Collector's Repo.
func NewExporter(collector *Collector, live LiveBranches) *Exporter {
	return &Exporter{repo: collector.repo, collector: collector, live: live, slots: admission.NewSlots(maxTransfers)}
}

// Export writes a commit with its ancestors and their output. It wakes no branch. If some of the
// output is damaged, it calls warn before it writes, and leaves that output out.
func (e *Exporter) Export(ctx context.Context, ref string, to io.Writer, warn func(string)) error {
	t, err := e.live.ResolveNow(ctx, ref)
	if err != nil {
		return err
	}
	slot, err := e.slots.Take(ctx)
	if err != nil {
		return err
	}
	defer slot.Release()
	_, held, err := e.repo.Open(ctx, t.Commit.ID)
	if err != nil {
		return err
	}
	defer held.Release()
	line, printed, err := e.holdLine(ctx, t.Commit.ID, &held)
	if err != nil {
		return err
	}
	defer printed.release()
	views, err := e.repo.commitViews(ctx, line...)
	if err != nil {
		return err
	}
	if warning := printed.warning(); warning != "" {
		warn(warning)
	}

	b := t.Via
	header := bundle.Header{Name: b.Name, Labels: b.Labels, Image: b.Image, Env: b.Env, Network: b.Network, Idle: b.Idle}
	w, err := bundle.NewWriter(slot.Writer(to), header)
	if err != nil {
		return err
	}
	if err := printed.writeTo(ctx, w); err != nil {
		// Another host can collect the output in spite of holdLogForExport.
		if _, lookup := e.repo.Catalog.Commit(ctx, t.Commit.ID); errors.Is(lookup, catalog.ErrNotFound) {
			return fault.Released(b.ID)
		}
		return err
	}
	for i, c := range line {
		exported := bundle.Commit{
			ID:           c.ID,
			Kind:         c.Kind,
			OutputSeq:    c.OutputSeq,
			CreatedAt:    c.CreatedAt,
			Tags:         views[i].Tags,
			CommitDetail: c.CommitDetail,
		}
		if err := w.Commit(ctx, e.repo.Store, exported); err != nil {
			return fmt.Errorf("export commit %s: %w", c.ID, err)
		}
	}
	return w.End()
}

// holdLine returns the commits from the root to a commit, and their output, which the caller must
// release. It adds the line's volumes to held, so that collections can run while a client reads them.
func (e *Exporter) holdLine(ctx context.Context, commit string, held *Holds) ([]catalog.Commit, *lineOutput, error) {
	resume, err := e.collector.Pause(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer resume()
	line, err := e.repo.Catalog.History(ctx, commit)
	if err != nil {
		return nil, nil, err
	}
	if len(line) == 0 {
		return nil, nil, fault.OfCommit(catalog.ErrNotFound, commit)
	}
	if line[len(line)-1].Expired {
		return nil, nil, fault.Expired(commit)
	}
	for _, c := range line {
		held.Add(e.repo.Store, c.Volumes()...)
	}
	printed, err := e.repo.holdOutput(ctx, line)
	return line, printed, err
}
