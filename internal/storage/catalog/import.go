package catalog

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
)

// AddHistory adds an imported branch with its commits, tags and receipt, or adds nothing. commits
// must be in order from the root on, and the receipt may be nil. A tag is left out if its name is
// taken or its commit has expired. AddHistory fails with ErrIDTaken if any org has one of the commits.
func (o *Org) AddHistory(ctx context.Context, receipt *Receipt, b Branch, commits []Commit, tags []api.Tag) error {
	return o.writeExclusive(ctx, func(q querier) error {
		// The commits need the branch's row, and the branch's base is one of the commits.
		// The branch therefore gets its base last.
		withoutBase := b
		withoutBase.Base = ""
		if err := o.addBranch(q, withoutBase); err != nil {
			return err
		}
		for _, c := range commits {
			if err := o.addImportedCommit(q, c); err != nil {
				return err
			}
		}
		for _, tag := range tags {
			err := o.putTag(q, tag, false)
			if err != nil && !errors.Is(err, ErrNameTaken) && !errors.Is(err, ErrExpired) {
				return err
			}
		}
		if err := q.execOne(`UPDATE branches SET base = $3 WHERE org = $1 AND id = $2`, o.ID, b.ID, b.Base); err != nil {
			return err
		}
		return o.putReceipt(q, receipt)
	})
}

func (o *Org) addImportedCommit(q querier, c Commit) error {
	sameID, err := queryAll(q, scanValue[string], `SELECT id FROM commits WHERE id = $1`, c.ID)
	if err != nil {
		return err
	}
	if len(sameID) > 0 {
		return ErrIDTaken
	}
	return o.addCommit(q, c)
}
