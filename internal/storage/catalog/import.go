package catalog

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
)

// AddHistory adds a branch with its commits, from the root on, or nothing. Tags
// whose names are taken are left out. The receipt may be nil.
func (o *Org) AddHistory(ctx context.Context, receipt *Receipt, b Branch, commits []Commit, tags []api.Tag) error {
	return o.write(ctx, func(t tx) error {
		bare := b
		bare.Base = "" // which is not there yet
		err := o.addBranch(t, bare)
		for i := 0; i < len(commits) && err == nil; i++ {
			var same []string
			if same, err = list(t, scanValue[string], `SELECT id FROM commits WHERE id = $1`, commits[i].ID); len(same) > 0 {
				err = ErrIDTaken
			} else if err == nil {
				err = o.addCommit(t, commits[i])
			}
		}
		for i := 0; i < len(tags) && err == nil; i++ {
			if err = o.putTag(t, tags[i], false); errors.Is(err, ErrNameTaken) || errors.Is(err, ErrExpired) {
				err = nil
			}
		}
		if err == nil {
			err = t.execOne(`UPDATE branches SET base = $3 WHERE org = $1 AND id = $2`, o.ID, b.ID, b.Base)
		}
		if err != nil {
			return err
		}
		return o.putReceipt(t, receipt)
	})
}
