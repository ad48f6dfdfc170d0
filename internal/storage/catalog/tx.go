package catalog

import (
	"context"
	"database/sql"
	"time"
)

// tx runs statements, in a transaction or by themselves.
type tx struct {
	ctx  context.Context
	c    *Catalog
	open *sql.Tx // or nil
}

// statement is a query that lacks only its arguments.
type statement interface {
	ExecContext(context.Context, ...any) (sql.Result, error)
	QueryContext(context.Context, ...any) (*sql.Rows, error)
}

// direct is a statement for Postgres, whose driver prepares it on each connection.
type direct struct {
	query string
	on    interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (d direct) ExecContext(ctx context.Context, args ...any) (sql.Result, error) {
	return d.on.ExecContext(ctx, d.query, args...)
}

func (d direct) QueryContext(ctx context.Context, args ...any) (*sql.Rows, error) {
	return d.on.QueryContext(ctx, d.query, args...)
}

// prepared parses each statement once, as that takes longer than most run.
func (t tx) prepared(query string) (statement, error) {
	if t.c.postgres != nil && t.open != nil {
		return direct{query, t.open}, nil
	} else if t.c.postgres != nil {
		return direct{query, t.c.db}, nil
	}
	known, ok := t.c.statements.Load(query)
	if !ok {
		s, err := t.c.db.PrepareContext(t.ctx, query)
		if err != nil {
			return nil, err
		}
		if known, ok = t.c.statements.LoadOrStore(query, s); ok {
			_ = s.Close() // it has not been used
		}
	}
	if t.open != nil {
		return t.open.StmtContext(t.ctx, known.(*sql.Stmt)), nil
	}
	return known.(*sql.Stmt), nil
}

// read is never cancelled: a read is short, and SQLite would drop its connection.
func (c *Catalog) read(context.Context) tx { return tx{c.life, c, nil} }

// exec returns the number of rows that a statement changed.
func (t tx) exec(query string, args ...any) (int, error) {
	s, err := t.prepared(query)
	if err != nil {
		return 0, err
	}
	result, err := s.ExecContext(t.ctx, args...)
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}

// execOne is exec for a statement that must find its row.
func (t tx) execOne(query string, args ...any) error {
	n, err := t.exec(query, args...)
	if err == nil && n == 0 {
		return ErrNotFound
	}
	return err
}

func list[T any](t tx, scan func(*sql.Rows) (T, error), query string, args ...any) (items []T, err error) {
	if t.open != nil { // whose writer tries again
		return listOnce(t, scan, query, args...)
	}
	err = t.c.insist(func() (err error) {
		items, err = listOnce(t, scan, query, args...)
		return err
	})
	return items, err
}

func listOnce[T any](t tx, scan func(*sql.Rows) (T, error), query string, args ...any) (items []T, err error) {
	s, err := t.prepared(query)
	if err != nil {
		return nil, t.c.explain(err)
	}
	rows, err := s.QueryContext(t.ctx, args...)
	if err != nil {
		return nil, t.c.explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, t.c.explain(err)
		}
		items = append(items, item)
	}
	return items, t.c.explain(rows.Err())
}

func first[T any](items []T, err error) (item T, _ error) {
	if err == nil && len(items) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return item, err
	}
	return items[0], nil
}

func scanValue[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

// nanos scans a time.
type nanos struct{ *time.Time }

func (n nanos) Scan(value any) error {
	var number sql.NullInt64
	err := number.Scan(value)
	*n.Time = time.Unix(0, number.Int64).UTC()
	return err
}

func orNull(s string) sql.NullString { return sql.NullString{String: s, Valid: s != ""} }
