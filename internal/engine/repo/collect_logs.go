package repo

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// errLogHeld says that a log was left as it is, since an export has yet to read it.
var errLogHeld = errors.New("an export holds the log")

// trimLogs frees the output of released branches that none of their commits names. It reports
// whether it had to leave a log for an export.
func (c *Collector) trimLogs(ctx context.Context) (freed int64, someHeld bool, err error) {
	branches, err := c.repo.Logs.Branches()
	if err != nil {
		return 0, false, err
	}
	for _, branch := range branches {
		bytes, err := c.trimLog(ctx, branch)
		freed += bytes
		if errors.Is(err, errLogHeld) {
			someHeld = true
		} else if err != nil {
			return freed, someHeld, err
		}
	}
	return freed, someHeld, nil
}

func (c *Collector) trimLog(ctx context.Context, branch string) (freed int64, err error) {
	if importing, err := c.repo.isBeingImported(ctx, branch); importing || err != nil {
		return 0, err
	}
	// Outside an import or a build, a branch has its row before its log. So a log without a row is of a branch
	// that was collected.
	row, err := c.repo.Catalog.Branch(ctx, branch)
	collected := errors.Is(err, catalog.ErrNotFound)
	if !collected && (err != nil || row.State != api.StateReleased) {
		return 0, err
	}
	held, err := c.repo.isBeingExported(ctx, branch)
	switch {
	case err != nil:
		return 0, err
	case held:
		return 0, errLogHeld
	case collected:
		return c.repo.Logs.Trim(branch, 0)
	}
	keep, err := c.repo.Catalog.LastCommittedSeq(ctx, branch)
	if err != nil {
		return 0, err
	}
	if keep > 0 && c.backups.Load() > 0 {
		// Truncating the file would also truncate a backup's hard link to it.
		return 0, nil
	}
	return c.repo.Logs.Trim(branch, keep)
}
