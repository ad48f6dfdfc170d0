package catalog

import (
	"context"
	"errors"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

// An org is removed in two steps. MarkRemoved closes it to new work, on every host at once.
// Delete follows when its files are gone, and frees its name. An *Org stands for one org, and
// not for a name, so it cannot change a later org that has the same name.

// ErrOrgRemoved means that the org is marked as removed, or already deleted.
var ErrOrgRemoved = api.Errorf(api.CodeNotFound, "the org was removed").WithHint("`ramet org ls` lists the others.")

// MarkRemoved has the org refuse new branches, tags, images, keys and settings. Without force,
// it does nothing to an org that has living branches or tags, and fails with api.CodeOrgNotEmpty.
func (o *Org) MarkRemoved(ctx context.Context, force bool) error {
	return o.revise(ctx, func(t tx) error {
		branches, err := first(list(t, scanValue[int], `SELECT COUNT(*) FROM branches WHERE org = $1 AND state <> 'released'`, o.ID))
		if err != nil {
			return err
		}
		tags, err := first(list(t, scanValue[int], `SELECT COUNT(*) FROM tags WHERE org = $1`, o.ID))
		if err != nil {
			return err
		}
		if !force && branches+tags > 0 {
			return api.Errorf(api.CodeOrgNotEmpty, "the org %s has branches (%d) or tags (%d)", o.ID, branches, tags).
				WithHint("Release them first, or destroy them all with --force.")
		}
		return t.execOne(`UPDATE orgs SET removed = 1 WHERE org = $1`, o.ID)
	})
}

// Delete removes all of the org's rows, and with them its key. It fails with ErrOrgRemoved
// if that was done before.
func (o *Org) Delete(ctx context.Context) error {
	return o.Catalog.write(ctx, o.ID, alone, func(t tx) error {
		if _, err := o.reread(t); err != nil {
			return err
		}
		for table := range strings.FieldsSeq("locks webhooks receipts api_keys branch_usage settings templates tags commits branches orgs") {
			if _, err := t.exec(`DELETE FROM `+table+` WHERE org = $1`, o.ID); err != nil {
				return err
			}
		}
		return nil
	})
}

// reread returns the org's row as it is now. It fails with ErrOrgRemoved once that is deleted.
func (o *Org) reread(t tx) (*Org, error) {
	current, err := o.findOrg(t, o.ID)
	if errors.Is(err, ErrNotFound) || err == nil && current.Key != o.Key {
		return nil, ErrOrgRemoved
	}
	return current, err
}

// checkLiving fails with ErrOrgRemoved unless the org takes new work.
func (o *Org) checkLiving(t tx) error {
	current, err := o.reread(t)
	if err == nil && current.Removed {
		return ErrOrgRemoved
	}
	return err
}
