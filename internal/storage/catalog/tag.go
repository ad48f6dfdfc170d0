package catalog

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

const selectTags = `SELECT name, commit_id, via, created_at FROM tags WHERE org = $1 `

func scanTag(rows *sql.Rows) (api.Tag, error) {
	var tag api.Tag
	err := rows.Scan(&tag.Name, &tag.Commit, &tag.Via, unixNanos{&tag.CreatedAt})
	return tag, err
}

// Tag returns the tag with a name, or fails with ErrNotFound.
func (o *Org) Tag(ctx context.Context, name string) (api.Tag, error) {
	return queryOne(o.reader(ctx), scanTag, selectTags+`AND name = $2`, o.ID, name)
}

// Tags returns every tag, sorted by name.
func (o *Org) Tags(ctx context.Context) ([]api.Tag, error) {
	tags, err := queryAll(o.reader(ctx), scanTag, selectTags, o.ID)
	// They are sorted here because Postgres would sort by the rules of its locale, and SQLite by bytes.
	slices.SortFunc(tags, func(a, b api.Tag) int { return strings.Compare(a.Name, b.Name) })
	return tags, err
}

// PutTag adds a tag. With force, it moves the tag if that exists. It fails with ErrNameTaken if the
// name is in use, with ErrNotFound if the commit was collected, and with ErrExpired if it has expired.
func (o *Org) PutTag(ctx context.Context, tag api.Tag, force bool) error {
	return o.writeExclusive(ctx, func(q querier) error { return o.putTag(q, tag, force) })
}

func (o *Org) putTag(q querier, tag api.Tag, force bool) error {
	// Both checks run, and the caller chooses which failure to report.
	nameErr := o.checkNameFree(q, tag.Name, !force)
	commitErr := o.checkCommitUsable(q, tag.Commit)
	if err := errors.Join(nameErr, commitErr); err != nil {
		return err
	}
	return q.execOne(`INSERT INTO tags (org, name, commit_id, via, created_at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (org, name) DO UPDATE SET commit_id = excluded.commit_id, via = excluded.via, created_at = excluded.created_at`,
		o.ID, tag.Name, tag.Commit, tag.Via, tag.CreatedAt.UnixNano())
}

// DeleteTag deletes a tag, or fails with ErrNotFound.
func (o *Org) DeleteTag(ctx context.Context, name string) error {
	return o.writeExclusive(ctx, func(q querier) error {
		return q.execOne(`DELETE FROM tags WHERE org = $1 AND name = $2`, o.ID, name)
	})
}
