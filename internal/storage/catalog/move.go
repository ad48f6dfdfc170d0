package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// tables has those with an org's rows, and the order that their foreign keys need.
var tables = []string{
	"branches", "commits ORDER BY depth", "commit_metadata", "execs", "events", "tags", "templates",
	"settings", "branch_usage", "api_keys", "receipts", "webhooks", "deliveries",
}

// Move is an org that is to be copied to another catalog.
type Move struct {
	From        *Org
	As          string
	StoredBytes int64
}

// CopyIn adds all of the orgs, or none. It fails with ErrNameTaken if one exists.
func (c *Catalog) CopyIn(ctx context.Context, moves []Move) error {
	return c.write(ctx, "", alone, func(t tx) error {
		if _, err := t.exec(`SET LOCAL idle_in_transaction_session_timeout = '10min'`); err != nil {
			return err
		}
		for _, m := range moves {
			n, err := t.exec(`INSERT INTO orgs (org, data_key, created_at, stored_bytes, removed) VALUES ($1, $2, $3, $4, $5::boolean::int) ON CONFLICT (org) DO NOTHING`,
				m.As, c.wrap(m.As, m.From.Key), m.From.CreatedAt.UnixNano(), m.StoredBytes, m.From.Removed)
			if err == nil && n == 0 {
				err = ErrNameTaken
			}
			for i := 0; i < len(tables) && err == nil; i++ {
				err = m.copyTable(ctx, t, tables[i])
			}
			if err == nil {
				err = c.queuePending(t, m.As)
			}
			if err != nil {
				return fmt.Errorf("copy the org %s: %w", m.From.ID, err)
			}
		}
		return nil
	})
}

func (m Move) copyTable(ctx context.Context, to tx, table string) error {
	const batchRows = 256
	name, order, _ := strings.Cut(table, " ")
	var columns, tuples []string
	var args []any
	flush := func() (err error) {
		if len(tuples) > 0 {
			_, err = to.exec(`INSERT INTO `+name+` (`+strings.Join(columns, ", ")+`) VALUES `+strings.Join(tuples, ", "), args...)
		}
		tuples, args = nil, nil
		return err
	}
	_, err := list(m.From.read(ctx), func(rows *sql.Rows) (_ struct{}, err error) {
		if columns, err = rows.Columns(); err != nil {
			return struct{}{}, err
		}
		values, into, marks := make([]any, len(columns)), make([]any, len(columns)), make([]string, len(columns))
		for i := range values {
			into[i], marks[i] = &values[i], fmt.Sprint("$", len(args)+i+1)
		}
		err = rows.Scan(into...)
		values[slices.Index(columns, "org")] = m.As
		if tuples, args = append(tuples, "("+strings.Join(marks, ", ")+")"), append(args, values...); err == nil && len(tuples) == batchRows {
			err = flush()
		}
		return struct{}{}, err
	}, `SELECT * FROM `+name+` WHERE org = $1 `+order, m.From.ID)
	if err != nil {
		return err
	}
	return flush()
}

func (c *Catalog) queuePending(t tx, org string) error {
	pending, err := list(t, func(rows *sql.Rows) (d DeliveryRef, err error) {
		err = rows.Scan(&d.Org, &d.Webhook, &d.ID, nanos{&d.Due})
		return d, err
	}, `SELECT org, webhook, id, next_at FROM deliveries WHERE org = $1 AND state = 'pending'`, org)
	for i := 0; i < len(pending) && err == nil; i++ {
		err = t.queue(pending[i])
	}
	return err
}
