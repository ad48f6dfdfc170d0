package catalog

import (
	"context"
	"database/sql"
	"time"
)

// querier runs statements, either in a transaction or each by itself.
type querier struct {
	ctx     context.Context
	catalog *Catalog
	// tx is nil outside a transaction.
	tx *sql.Tx
}

// reader returns a querier that is in no transaction. It ignores the caller's context, because
// a read is short, and SQLite's driver drops a connection whose statement is cancelled.
func (c *Catalog) reader(context.Context) querier { return querier{ctx: c.lifetime, catalog: c} }

// statement is a query that lacks only its arguments.
type statement interface {
	ExecContext(context.Context, ...any) (sql.Result, error)
	QueryContext(context.Context, ...any) (*sql.Rows, error)
}

// postgresStatement is a statement that is sent as text. The driver of Postgres prepares and
// caches it on each connection.
type postgresStatement struct {
	query string
	// target is a *sql.DB or a *sql.Tx.
	target interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (s postgresStatement) ExecContext(ctx context.Context, args ...any) (sql.Result, error) {
	return s.target.ExecContext(ctx, s.query, args...)
}

func (s postgresStatement) QueryContext(ctx context.Context, args ...any) (*sql.Rows, error) {
	return s.target.QueryContext(ctx, s.query, args...)
}

// prepare returns the statement for a query. On SQLite it is parsed only once for the life of
// the catalog, because most statements take longer to parse than to run.
func (q querier) prepare(query string) (statement, error) {
	c := q.catalog
	if c.postgres != nil {
		if q.tx != nil {
			return postgresStatement{query: query, target: q.tx}, nil
		}
		return postgresStatement{query: query, target: c.db}, nil
	}
	cached, ok := c.statements.Load(query)
	if !ok {
		fresh, err := c.db.PrepareContext(q.ctx, query)
		if err != nil {
			return nil, err
		}
		var lostRace bool
		cached, lostRace = c.statements.LoadOrStore(query, fresh)
		if lostRace {
			_ = fresh.Close()
		}
	}
	prepared := cached.(*sql.Stmt)
	if q.tx != nil {
		return q.tx.StmtContext(q.ctx, prepared), nil
	}
	return prepared, nil
}

// exec runs a statement, and returns the number of rows that it changed.
func (q querier) exec(query string, args ...any) (int, error) {
	s, err := q.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := s.ExecContext(q.ctx, args...)
	if err != nil {
		return 0, err
	}
	changed, err := result.RowsAffected()
	return int(changed), err
}

// execOne runs a statement that must change a row. It fails with ErrNotFound if it changes none.
func (q querier) execOne(query string, args ...any) error {
	changed, err := q.exec(query, args...)
	if err == nil && changed == 0 {
		return ErrNotFound
	}
	return err
}

// queryAll returns what scan makes of each row of a query. Outside a transaction it repeats the
// query while Postgres is unreachable. Inside one, it is the whole transaction that is repeated.
func queryAll[T any](q querier, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	var items []T
	try := func() error {
		items = nil
		return q.visitRows(query, args, func(rows *sql.Rows) error {
			item, err := scan(rows)
			items = append(items, item)
			return err
		})
	}
	var err error
	if q.tx != nil {
		err = try()
	} else {
		err = q.catalog.retryWhileUnreachable(try)
	}
	if err != nil {
		return nil, err
	}
	return items, nil
}

// queryOne returns what scan makes of a query's first row, or fails with ErrNotFound.
func queryOne[T any](q querier, scan func(*sql.Rows) (T, error), query string, args ...any) (T, error) {
	var none T
	items, err := queryAll(q, scan, query, args...)
	if err != nil {
		return none, err
	}
	if len(items) == 0 {
		return none, ErrNotFound
	}
	return items[0], nil
}

// forEachRow calls visit with each row of a query, and keeps none in memory. The query may be
// repeated as in queryAll, so visit may see a row twice.
func forEachRow(q querier, visit func(*sql.Rows) error, query string, args ...any) error {
	_, err := queryAll(q, func(rows *sql.Rows) (struct{}, error) { return struct{}{}, visit(rows) }, query, args...)
	return err
}

// visitRows runs a query once, and stops at visit's first error.
func (q querier) visitRows(query string, args []any, visit func(*sql.Rows) error) error {
	s, err := q.prepare(query)
	if err != nil {
		return q.catalog.explain(err)
	}
	rows, err := s.QueryContext(q.ctx, args...)
	if err != nil {
		return q.catalog.explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return q.catalog.explain(err)
		}
	}
	return q.catalog.explain(rows.Err())
}

// scanValue scans a row that has one column.
func scanValue[T any](rows *sql.Rows) (T, error) {
	var value T
	err := rows.Scan(&value)
	return value, err
}

// unixNanos scans a column of Unix nanoseconds into a time, in UTC.
type unixNanos struct{ *time.Time }

func (n unixNanos) Scan(value any) error {
	var number sql.NullInt64
	err := number.Scan(value)
	*n.Time = time.Unix(0, number.Int64).UTC()
	return err
}

// nullIfEmpty stores the empty string as NULL.
func nullIfEmpty(s string) sql.NullString { return sql.NullString{String: s, Valid: s != ""} }
