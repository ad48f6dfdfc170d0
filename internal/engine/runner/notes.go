package runner

import (
	"context"
	"encoding/json"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Notes lets a front end for another protocol keep sandboxes of its own on branches. A note is that
// front end's record of one sandbox. No fork or export has it. Notes is safe for concurrent use.
type Notes struct {
	runner  *Runner
	account *tenant.Account
}

// NewNotes returns the Notes of a Runner. The account says how long retired branches are kept.
func NewNotes(r *Runner, account *tenant.Account) *Notes { return &Notes{runner: r, account: account} }

// Set stores a note with a branch.
func (n *Notes) Set(ctx context.Context, ref string, note json.RawMessage) error {
	_, err := n.runner.ChangeRow(ctx, ref, func(row *catalog.Branch) error {
		row.Note = note
		return nil
	})
	return err
}

// All returns the notes of the living branches, by the branches' ids.
func (n *Notes) All(ctx context.Context) (map[string]json.RawMessage, error) {
	rows, err := n.runner.repo.Catalog.Branches(ctx, false)
	notes := map[string]json.RawMessage{}
	for _, row := range rows {
		if row.Note != nil {
			notes[row.ID] = row.Note
		}
	}
	return notes, err
}

// Retire hibernates a branch whose sandbox has ended, drops its note, and leaves it to ReleaseRetired.
func (n *Notes) Retire(ctx context.Context, ref, message string) error {
	a, err := n.runner.findLiving(ctx, ref)
	if err != nil {
		return err
	}
	defer a.done()
	if err := a.ask(ctx, branch.Hibernate, &task{message: message}); err != nil {
		return err
	}
	_, err = n.runner.ChangeRow(ctx, ref, func(row *catalog.Branch) error {
		row.Note = nil
		row.RetiredAt = time.Now().UTC()
		return nil
	})
	return err
}

// ReleaseRetired releases the branches that were retired longer ago than the org keeps them. A branch
// that was used after it retired is kept for as long again.
func (n *Notes) ReleaseRetired(ctx context.Context) error {
	keep := n.account.Terms().KeepEnded
	if keep == 0 {
		return nil
	}
	r := n.runner
	rows, err := r.repo.Catalog.Branches(ctx, false)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if row.RetiredAt.IsZero() || time.Since(row.RetiredAt) < keep || r.WithLiveState(row).State != api.StateHibernated {
			continue
		}
		// A head that cannot be read is left for `ramet check` to report.
		if head, err := r.repo.Catalog.Head(ctx, row); err != nil || time.Since(head.CreatedAt) < keep {
			continue
		}
		if err := r.changeStateAnywhere(ctx, row.ID, branch.Release); err != nil {
			return err
		}
	}
	return nil
}
