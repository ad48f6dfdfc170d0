package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// Move is an org that is to be copied from one host's catalog into a fleet's.
type Move struct {
	From *Org
	// As is the id that the org gets in the fleet.
	As string
	// StoredBytes is the size of the org's files, which the caller uploads.
	StoredBytes int64
}

// orgTable is a table with rows of an org. orderBy is empty unless its rows refer to one another.
type orgTable struct{ name, orderBy string }

// tablesToCopy is in an order that the foreign keys allow.
var tablesToCopy = []orgTable{
	{name: "branches"},
	{name: "commits", orderBy: "ORDER BY depth"},
	{name: "commit_metadata"},
	{name: "execs"},
	{name: "events"},
	{name: "tags"},
	{name: "build_steps"},
	{name: "templates"},
	{name: "settings"},
	{name: "branch_usage"},
	{name: "api_keys"},
	{name: "receipts"},
	{name: "webhooks"},
	{name: "deliveries"},
}

// CopyIn copies orgs from a SQLite catalog into this one, which must be on Postgres. It copies all
// of them or none, and fails with ErrNameTaken if one already exists. An org keeps its data key,
// so its details and files are valid as they are.
func (c *Catalog) CopyIn(ctx context.Context, moves []Move) error {
	return c.write(ctx, noOrg, lockExclusive, func(q querier) error {
		if _, err := q.exec(allowLongTransaction); err != nil {
			return err
		}
		for _, m := range moves {
			if err := m.copyOrg(ctx, q); err != nil {
				return fmt.Errorf("copy the org %s: %w", m.From.ID, err)
			}
		}
		return nil
	})
}

func (m Move) copyOrg(ctx context.Context, to querier) error {
	inserted, err := to.exec(`INSERT INTO orgs (org, data_key, created_at, stored_bytes, removed)
		VALUES ($1, $2, $3, $4, $5::boolean::int) ON CONFLICT (org) DO NOTHING`,
		m.As, to.catalog.sealDataKey(m.As, m.From.Key), m.From.CreatedAt.UnixNano(), m.StoredBytes, m.From.Removed)
	if err != nil {
		return err
	}
	if inserted == 0 {
		return ErrNameTaken
	}
	for _, table := range tablesToCopy {
		if err := m.copyTable(ctx, to, table); err != nil {
			return err
		}
	}
	return queuePendingDeliveries(to, m.As)
}

// copyTable copies the org's rows of one table, and changes only their org column.
func (m Move) copyTable(ctx context.Context, to querier, table orgTable) error {
	batch := insertBatch{to: to, table: table.name}
	copyRow := func(rows *sql.Rows) error {
		columns, err := rows.Columns()
		if err != nil {
			return err
		}
		values := make([]any, len(columns))
		pointers := make([]any, len(columns))
		for i := range values {
			pointers[i] = &values[i]
		}
		if err := rows.Scan(pointers...); err != nil {
			return err
		}
		values[slices.Index(columns, "org")] = m.As
		return batch.add(columns, values)
	}
	query := `SELECT * FROM ` + table.name + ` WHERE org = $1 ` + table.orderBy
	if err := forEachRow(m.From.reader(ctx), copyRow, query, m.From.ID); err != nil {
		return err
	}
	return batch.flush()
}

// insertBatchRows is how many rows one INSERT of an insertBatch carries.
const insertBatchRows = 256

// insertBatch gathers rows for one table, so that they do not take a round trip each.
type insertBatch struct {
	to      querier
	table   string
	columns []string
	// tuples has the placeholders of each row, such as "($1, $2)", and args has their values.
	tuples []string
	args   []any
}

// add adds a row, and inserts the batch once it is full. All rows must have the same columns.
func (b *insertBatch) add(columns []string, values []any) error {
	b.columns = columns
	placeholders := make([]string, len(values))
	for i, value := range values {
		b.args = append(b.args, value)
		placeholders[i] = fmt.Sprintf("$%d", len(b.args))
	}
	b.tuples = append(b.tuples, "("+strings.Join(placeholders, ", ")+")")
	if len(b.tuples) < insertBatchRows {
		return nil
	}
	return b.flush()
}

func (b *insertBatch) flush() error {
	if len(b.tuples) == 0 {
		return nil
	}
	query := fmt.Sprintf(`INSERT INTO %s (%s) VALUES %s`, b.table, strings.Join(b.columns, ", "), strings.Join(b.tuples, ", "))
	_, err := b.to.exec(query, b.args...)
	b.tuples = nil
	b.args = nil
	return err
}
