package catalog

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

const selectTags = `SELECT name, commit_id, created_at FROM tags WHERE org = $1 `

func scanTag(rows *sql.Rows) (t api.Tag, err error) {
	err = rows.Scan(&t.Name, &t.Commit, nanos{&t.CreatedAt})
	return t, err
}

// Tag returns one tag.
func (o *Org) Tag(ctx context.Context, name string) (api.Tag, error) {
	return first(list(o.read(ctx), scanTag, selectTags+`AND name = $2`, o.ID, name))
}

// Tags returns every tag, by name.
func (o *Org) Tags(ctx context.Context) ([]api.Tag, error) {
	tags, err := list(o.read(ctx), scanTag, selectTags, o.ID)
	// Postgres would sort by the rules of its language, and SQLite by bytes.
	slices.SortFunc(tags, func(a, b api.Tag) int { return strings.Compare(a.Name, b.Name) })
	return tags, err
}

// PutTag adds a tag, or with force moves one. It fails with ErrNotFound if the
// commit was collected.
func (o *Org) PutTag(ctx context.Context, tag api.Tag, force bool) error {
	return o.write(ctx, func(t tx) error { return o.putTag(t, tag, force) })
}

func (o *Org) putTag(t tx, tag api.Tag, force bool) error {
	if err := errors.Join(o.checkName(t, tag.Name, !force), o.checkCommit(t, tag.Commit)); err != nil {
		return err
	}
	return t.execOne(`INSERT INTO tags (org, name, commit_id, created_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (org, name) DO UPDATE SET commit_id = excluded.commit_id, created_at = excluded.created_at`,
		o.ID, tag.Name, tag.Commit, tag.CreatedAt.UnixNano())
}

// DeleteTag removes a tag.
func (o *Org) DeleteTag(ctx context.Context, name string) error {
	return o.write(ctx, func(t tx) error { return t.execOne(`DELETE FROM tags WHERE org = $1 AND name = $2`, o.ID, name) })
}
