package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/caller"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// ImporterConfig is what an Importer works with.
type ImporterConfig struct {
	Repo   *Repo
	Budget *admission.Budget
	// HostID names this host in the rows that it makes. It is empty for a single host.
	HostID string
	// IsTrusted reports whether the operator trusts the org.
	IsTrusted func() bool
}

// Importer reads the files that an Exporter writes. It is safe for concurrent use.
type Importer struct {
	cfg   ImporterConfig
	repo  *Repo
	slots *admission.Slots
}

// NewImporter returns an Importer.
func NewImporter(cfg ImporterConfig) *Importer {
	return &Importer{cfg: cfg, repo: cfg.Repo, slots: admission.NewSlots(maxTransfers)}
}

// Import makes a hibernated branch of an export, whole or not at all. If name is empty, the branch
// gets the name that it had, unless that is taken.
func (im *Importer) Import(ctx context.Context, name string, file io.Reader) (api.Branch, error) {
	slot, err := im.slots.Take(ctx)
	if err != nil {
		return api.Branch{}, err
	}
	defer slot.Release()
	row, err := im.importFile(ctx, strings.TrimSpace(name), slot.Reader(file))
	switch {
	case err != nil && ctx.Err() != nil:
		// The file is not at fault if the end of the call cut it short.
		err = context.Cause(ctx)
	case errors.Is(err, bundle.ErrMalformed):
		err = fault.Invalid("%v", err).
			WithHint("Nothing was imported. Give a file as `ramet export` wrote it; a backup needs `ramet restore-backup`.")
	case errors.Is(err, seal.ErrNewer):
		err = fault.Invalid("%v", err).WithHint("Upgrade Ramet.")
	}
	return BranchView(row), err
}

func (im *Importer) importFile(ctx context.Context, name string, file io.Reader) (row catalog.Branch, err error) {
	if err := im.cfg.Budget.CheckStorage(); err != nil {
		return row, err
	}
	if err := im.repo.CheckNameIsFree(ctx, name); err != nil {
		return row, err
	}
	r, err := bundle.NewReader(file)
	if err != nil {
		return row, err
	}
	defer r.Close()
	if row, err = im.newRow(name, r.Header); err != nil {
		return row, err
	}
	release, err := im.repo.holdLogWithoutRow(ctx, row.ID)
	if err != nil {
		return row, err
	}
	defer release()
	if err := im.storeOutput(r, row.ID); err != nil {
		return row, err
	}
	line, err := im.storeCommits(ctx, r)
	if err != nil {
		return row, err
	}
	if err := idempotency.FinishUpload(ctx); err != nil {
		return row, err
	}
	if err := im.repo.Flush(ctx); err != nil {
		return row, err
	}
	err = im.record(ctx, &row, line, name)
	return row, err
}

func (im *Importer) newRow(name string, header bundle.Header) (catalog.Branch, error) {
	row := NewRow(api.BranchOptions{Name: cmp.Or(name, header.Name), Labels: header.Labels, Env: header.Env}, catalog.Branch{})
	row.State = api.StateHibernated
	row.Image = header.Image
	row.Idle = max(header.Idle, 0)
	row.Host = im.cfg.HostID
	if err := validate.Branch(row); err != nil {
		return row, err
	}
	err := ApplyPolicies(&row, api.Policies{Network: &header.Network})
	return row, err
}

// storeOutput writes the export's frames to a branch's log.
func (im *Importer) storeOutput(r *bundle.Reader, branch string) error {
	const syncBytes, frameOverhead = 2 << 20, 128
	log, err := im.repo.Logs.Log(branch, 0)
	if err != nil {
		return err
	}
	unsynced := 0
	err = r.Frames(func(frame api.Frame) error {
		if frame.ExecID != "" && !catalog.ExecID.IsValid(frame.ExecID) {
			return fmt.Errorf("%w: frame %d names no exec", bundle.ErrMalformed, frame.Seq)
		}
		log.AppendFrame(frame)
		unsynced += len(frame.Data) + frameOverhead
		if unsynced < syncBytes {
			return nil
		}
		unsynced = 0
		if err := log.Sync(); err != nil {
			return err
		}
		return im.cfg.Budget.CheckStorage()
	})
	closeErr := log.CloseFile()
	if err != nil {
		return err
	}
	return closeErr
}

// storeCommits writes the pages of the export's commits, and returns the commits, oldest first.
func (im *Importer) storeCommits(ctx context.Context, r *bundle.Reader) ([]bundle.Commit, error) {
	line, err := r.Commits(im.repo.Store, func(c bundle.Commit) error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := im.cfg.Budget.CheckStorage(); err != nil {
			return err
		}
		return checkImported(c)
	})
	if err != nil {
		return nil, err
	}
	for _, c := range line {
		if err := im.repo.checkImportedLink(c); err != nil {
			return nil, err
		}
	}
	return line, nil
}

// record adds the branch and its commits to the catalog, in one transaction. askedName is the name
// that the user asked for, or is empty.
func (im *Importer) record(ctx context.Context, row *catalog.Branch, line []bundle.Commit, askedName string) error {
	// Only a trusted caller may bring ids, since those are unique across orgs, or the network's
	// state, since that says which addresses the rules allow.
	trusted := caller.IsOperator(ctx) || im.cfg.IsTrusted()
	receipt := idempotency.Receipt(ctx)
	if receipt != nil {
		receipt.Branches = []string{row.ID}
	}
	keepIDs := trusted
	for {
		commits, tags := rowsOfLine(row.ID, line, keepIDs, trusted)
		head := commits[len(commits)-1]
		row.Base = commits[0].ID
		row.Head = head.ID
		row.Shape = head.Shape
		row.Attachments = head.Attachments
		err := im.repo.Catalog.AddHistory(ctx, receipt, *row, commits, tags)
		switch {
		case errors.Is(err, catalog.ErrIDTaken) && keepIDs:
			keepIDs = false
		case errors.Is(err, catalog.ErrNameTaken) && askedName == "" && row.Name != "":
			row.Name = ""
		default:
			return fault.OfName(err, askedName)
		}
	}
}

// rowsOfLine returns the rows of an exported line of commits and of their tags, as those of a branch.
func rowsOfLine(branch string, line []bundle.Commit, keepIDs, keepNetwork bool) (commits []catalog.Commit, tags []api.Tag) {
	parent := ""
	for depth, from := range line {
		c := catalog.Commit{
			ID:           from.ID,
			Branch:       branch,
			Parent:       parent,
			Kind:         from.Kind,
			Depth:        int64(depth),
			OutputSeq:    from.OutputSeq,
			CreatedAt:    from.CreatedAt,
			CommitDetail: from.CommitDetail,
		}
		if !keepIDs {
			c.ID = catalog.CommitID.New()
		}
		if !keepNetwork {
			c.Network = store.Volume{}
		}
		for _, name := range from.Tags {
			tags = append(tags, api.Tag{Name: name, Commit: c.ID, CreatedAt: time.Now().UTC()})
		}
		commits = append(commits, c)
		parent = c.ID
	}
	return commits, tags
}
