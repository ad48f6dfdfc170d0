package repo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// lineOutput is all that a line of commits printed, as an export has it. Damaged frames
// are replaced by empty ones, so that the others keep the numbers by which commits name them.
type lineOutput struct {
	logs     *output.Logs
	line     []catalog.Commit
	spans    []outputSpan  // Oldest first.
	losses   []output.Loss // The damage that inspect found.
	releases []func()      // These release the holds on the logs.
}

// outputSpan is the frames of one branch's log that come past after, and up to last.
type outputSpan struct {
	branch      string
	after, last uint64
}

// holdOutput keeps a line's output from collection until its release, and reads it once, to find
// its damage. No collection may run meanwhile, or frames that it frees would be taken for damaged.
func (r *Repo) holdOutput(ctx context.Context, line []catalog.Commit) (*lineOutput, error) {
	out := &lineOutput{logs: r.Logs, line: line}
	err := r.holdSpans(ctx, out)
	if err == nil {
		err = out.inspect(ctx)
	}
	if err != nil {
		out.release()
		return nil, err
	}
	return out, nil
}

// holdSpans finds the spans of out's line, and holds their logs.
func (r *Repo) holdSpans(ctx context.Context, out *lineOutput) error {
	head := out.line[len(out.line)-1]
	branch, last := head.Branch, head.OutputSeq
	for last > 0 {
		row, err := r.Catalog.Branch(ctx, branch)
		if err != nil {
			return err
		}
		release, err := r.holdLogForExport(ctx, row.ID)
		if err != nil {
			return err
		}
		out.releases = append(out.releases, release)
		out.spans = append(out.spans, outputSpan{branch: row.ID, after: row.BaseSeq, last: last})
		branch, last = row.BaseBranch, min(last, row.BaseSeq)
	}
	slices.Reverse(out.spans)
	return nil
}

func (out *lineOutput) release() {
	for _, release := range out.releases {
		release()
	}
}

func (out *lineOutput) inspect(ctx context.Context) error {
	for _, span := range out.spans {
		_, losses, err := out.logs.Inspect(ctx, span.branch, span.after, span.last, true)
		if err != nil {
			return err
		}
		out.losses = append(out.losses, losses...)
	}
	for _, loss := range out.losses {
		damaged := errors.Is(loss.Err, seal.ErrDamaged) || errors.Is(loss.Err, syscall.EIO)
		if !damaged {
			// After an outage of the store, the frames are back. So the export must not leave them out.
			return loss.Err
		}
	}
	return nil
}

// warning names the damage, or is empty if there is none.
func (out *lineOutput) warning() string {
	if len(out.losses) == 0 {
		return ""
	}
	var parts []string
	for _, loss := range out.losses {
		parts = append(parts, loss.Err.Error())
	}
	return "the export has every machine, but lacks some output: " + strings.Join(parts, "; ")
}

func (out *lineOutput) writeTo(ctx context.Context, w *bundle.Writer) error {
	writeFrames := func(frames []api.Frame) error {
		for _, f := range frames {
			if err := w.Frame(f); err != nil {
				return err
			}
		}
		return nil
	}
	for _, span := range out.spans {
		err := out.logs.Salvage(
			ctx,
			span.branch,
			span.after,
			span.last,
			writeFrames,
			func(loss output.Loss) error { return out.writeStandIns(w, loss) },
		)
		if err != nil {
			return err
		}
	}
	return nil
}

// writeStandIns writes a frame for each one that was lost. The first in each commit tells
// of the loss, for whoever replays that commit. It fails for a loss that the caller was not warned of.
func (out *lineOutput) writeStandIns(w *bundle.Writer, loss output.Loss) error {
	known := slices.ContainsFunc(out.losses, func(l output.Loss) bool { return l.First <= loss.First && loss.Last <= l.Last })
	if !known {
		return loss.Err
	}
	lastTold := ""
	for seq := loss.First; seq <= loss.Last; seq++ {
		c := out.line[sort.Search(len(out.line), func(i int) bool { return out.line[i].OutputSeq >= seq })]
		standIn := api.Frame{ExecID: c.ExecID, Stream: api.Stderr, Time: c.CreatedAt}
		if lastTold != c.ID {
			lastTold = c.ID
			standIn.Data = fmt.Appendf(nil, "\nramet: frames %d to %d of the output were lost to damage\n", seq, min(loss.Last, c.OutputSeq))
		}
		if err := w.Frame(standIn); err != nil {
			return err
		}
	}
	return nil
}
