package catalog

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
)

// Setting is a kind of row in settings. The package that owns a kind declares a constant for it,
// whose value is the kind's name in the table. An org can have many settings of one kind, each
// under a name, and each holds a T as sealed JSON.
type Setting[T any] string

func (s Setting[T]) purpose(name string) string { return "settings/" + string(s) + "/" + name }

// All returns an org's settings of this kind, sorted by name.
func (s Setting[T]) All(ctx context.Context, o *Org) ([]T, error) {
	byName := map[string]T{}
	add := func(rows *sql.Rows) error {
		var name string
		var detail []byte
		if err := rows.Scan(&name, &detail); err != nil {
			return err
		}
		var value T
		if err := o.openDetail(s.purpose(name), detail, &value); err != nil {
			return err
		}
		byName[name] = value
		return nil
	}
	err := forEachRow(o.reader(ctx), add, `SELECT name, detail FROM settings WHERE org = $1 AND kind = $2`, o.ID, string(s))
	if err != nil {
		return nil, err
	}
	var values []T
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values = append(values, byName[name])
	}
	return values, nil
}

// Get returns the setting with a name. If there is none, it returns the zero T and no error.
func (s Setting[T]) Get(ctx context.Context, o *Org, name string) (T, error) {
	value, err := s.get(o.reader(ctx), o, name)
	if errors.Is(err, ErrNotFound) {
		return value, nil
	}
	return value, err
}

func (s Setting[T]) get(q querier, o *Org, name string) (T, error) {
	const query = `SELECT detail FROM settings WHERE org = $1 AND kind = $2 AND name = $3`
	var value T
	detail, err := queryOne(q, scanValue[[]byte], query, o.ID, string(s), name)
	if err != nil {
		return value, err
	}
	err = o.openDetail(s.purpose(name), detail, &value)
	return value, err
}

// Put adds or replaces the setting with a name.
func (s Setting[T]) Put(ctx context.Context, o *Org, name string, value T) error {
	return o.writeAndBumpRevision(ctx, func(q querier) error { return s.insert(q, o, name, value, replaceExisting) })
}

// These are the choices for insert when the org already has a setting of the name.
const (
	keepExisting    = `DO NOTHING`
	replaceExisting = `DO UPDATE SET detail = excluded.detail`
)

func (s Setting[T]) insert(q querier, o *Org, name string, value T, onConflict string) error {
	_, err := q.exec(`INSERT INTO settings (org, kind, name, detail) VALUES ($1, $2, $3, $4)
		ON CONFLICT (org, kind, name) `+onConflict,
		o.ID, string(s), name, o.sealDetail(s.purpose(name), value))
	return err
}

// GetOrCreate returns the org's single setting of this kind. If there is none yet, it stores what create
// returns, under the empty name. Callers that race all get the value that was stored first.
func (s Setting[T]) GetOrCreate(ctx context.Context, o *Org, create func() (T, error)) (T, error) {
	var none T
	existing, err := s.All(ctx, o)
	if err != nil {
		return none, err
	}
	if len(existing) > 0 {
		return existing[0], nil
	}
	value, err := create()
	if err != nil {
		return none, err
	}
	err = o.writeAndBumpRevision(ctx, func(q querier) error { return s.insert(q, o, "", value, keepExisting) })
	if err != nil {
		return none, err
	}
	stored, err := s.All(ctx, o)
	if err != nil {
		return none, err
	}
	if len(stored) == 0 {
		return none, ErrNotFound
	}
	return stored[0], nil
}

// Delete deletes the setting with a name, or fails with ErrNotFound.
func (s Setting[T]) Delete(ctx context.Context, o *Org, name string) error {
	return o.writeAndBumpRevision(ctx, func(q querier) error { return s.delete(q, o, name) })
}

func (s Setting[T]) delete(q querier, o *Org, name string) error {
	return q.execOne(`DELETE FROM settings WHERE org = $1 AND kind = $2 AND name = $3`, o.ID, string(s), name)
}
