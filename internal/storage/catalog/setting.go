package catalog

import (
	"context"
	"database/sql"
	"maps"
	"slices"
)

// Setting is a kind of row in settings, whose details are T's JSON.
type Setting[T any] string

func (s Setting[T]) purpose(name string) string { return "settings/" + string(s) + "/" + name }

// All returns an org's settings of this kind, by name.
func (s Setting[T]) All(ctx context.Context, o *Org) (values []T, err error) {
	found := map[string]T{}
	_, err = list(o.read(ctx), func(rows *sql.Rows) (name string, err error) {
		var detail []byte
		var value T
		if err = rows.Scan(&name, &detail); err == nil {
			err = o.unbox(s.purpose(name), detail, &value)
		}
		found[name] = value
		return name, err
	}, `SELECT name, detail FROM settings WHERE org = $1 AND kind = $2`, o.ID, string(s))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		values = append(values, found[name])
	}
	return values, err
}

// Get returns one, or else the zero T.
func (s Setting[T]) Get(ctx context.Context, o *Org, name string) (value T, err error) {
	details, err := list(o.read(ctx), scanValue[[]byte], `SELECT detail FROM settings WHERE org = $1 AND kind = $2 AND name = $3`, o.ID, string(s), name)
	if len(details) > 0 {
		err = o.unbox(s.purpose(name), details[0], &value)
	}
	return value, err
}

// Put adds or replaces one.
func (s Setting[T]) Put(ctx context.Context, o *Org, name string, value T) error {
	return s.insert(ctx, o, name, value, `DO UPDATE SET detail = excluded.detail`)
}

func (s Setting[T]) insert(ctx context.Context, o *Org, name string, value T, onConflict string) error {
	return o.revise(ctx, func(t tx) error { return s.insertIn(t, o, name, value, onConflict) })
}

func (s Setting[T]) insertIn(t tx, o *Org, name string, value T, onConflict string) error {
	_, err := t.exec(`INSERT INTO settings (org, kind, name, detail) VALUES ($1, $2, $3, $4) ON CONFLICT (org, kind, name) `+onConflict,
		o.ID, string(s), name, o.box(s.purpose(name), value))
	return err
}

// Only returns the one setting of its kind, which create makes on first use.
func (s Setting[T]) Only(ctx context.Context, o *Org, create func() (T, error)) (value T, err error) {
	if all, err := s.All(ctx, o); err != nil || len(all) > 0 {
		return first(all, err)
	}
	if value, err = create(); err == nil {
		err = s.insert(ctx, o, "", value, `DO NOTHING`)
	}
	if err != nil {
		return value, err
	}
	return first(s.All(ctx, o)) // another caller's may have come first
}

// Delete removes one, or fails with ErrNotFound.
func (s Setting[T]) Delete(ctx context.Context, o *Org, name string) error {
	return o.revise(ctx, func(t tx) error {
		return t.execOne(`DELETE FROM settings WHERE org = $1 AND kind = $2 AND name = $3`, o.ID, string(s), name)
	})
}
