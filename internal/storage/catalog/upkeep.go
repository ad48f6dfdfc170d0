package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/pressly/goose/v3"
)

// Shrink gives the space of removed rows back, where the database does not by itself.
// Writers wait for it, so it waits only a moment for readers, and else leaves the journal.
func (c *Catalog) Shrink(ctx context.Context) error {
	if c.dialect != goose.DialectSQLite3 {
		return nil
	}
	c.writing.Lock() // first, since the writer that has it may need the last connection
	defer c.writing.Unlock()
	ctx = context.WithoutCancel(ctx)
	conn, err := c.db.Conn(ctx)
	if err != nil {
		return plain(err)
	}
	defer conn.Close()
	pragma := func(text string) error {
		rows, err := conn.QueryContext(ctx, "PRAGMA "+text)
		if err != nil {
			return plain(err)
		}
		defer rows.Close()
		for rows.Next() { // each one does a part of the work
		}
		return plain(rows.Err())
	}
	return errors.Join(pragma("incremental_vacuum"), pragma("busy_timeout(100)"), pragma("wal_checkpoint(truncate)"), pragma(patience))
}

// CopyTo writes the SQLite catalog, as it is at one instant, to an empty file.
func (c *Catalog) CopyTo(ctx context.Context, path string) error {
	_, err := c.db.ExecContext(context.WithoutCancel(ctx), `VACUUM INTO $1`, path)
	return plain(err)
}

// InspectFile returns what SQLite finds wrong with the file that all orgs share.
func (c *Catalog) InspectFile(ctx context.Context) (damage []error, err error) {
	if c.dialect != goose.DialectSQLite3 {
		return nil, nil
	}
	findings, err := list(c.read(ctx), scanValue[string], `PRAGMA integrity_check(10)`)
	for _, text := range findings {
		if text != "ok" {
			damage = append(damage, fmt.Errorf("%w: %s", ErrFileDamaged, text))
		}
	}
	return damage, err
}

// purposes has, for the tables that an Outline leaves out, the SQL of a row's purpose.
var purposes = map[string]string{
	"execs":      `'execs/' || branch || '/' || id`,
	"templates":  `'templates/' || id`,
	"settings":   `'settings/' || kind || '/' || name`,
	"events":     `'events/' || branch || '/' || CAST(seq AS TEXT)`,
	"receipts":   `'receipts/' || idempotency_key`,
	"webhooks":   `'webhooks/' || id`,
	"deliveries": `'deliveries/' || id`,
}

// InspectRows returns an error for each of those rows that does not open.
func (o *Org) InspectRows(ctx context.Context) (damage []error, err error) {
	_, flaw := o.APIKeys(ctx)
	damage = append(damage, flaw)
	for table, purpose := range purposes {
		flaws, err := list(o.read(ctx), func(rows *sql.Rows) (flaw, err error) {
			var name string
			var detail []byte
			if err := rows.Scan(&name, &detail); err != nil {
				return nil, err
			}
			return o.unbox(name, detail, new(any)), nil
		}, `SELECT `+purpose+`, detail FROM `+table+` WHERE org = $1`, o.ID)
		if err != nil {
			return nil, err
		}
		damage = append(damage, flaws...)
	}
	return slices.DeleteFunc(damage, func(err error) bool { return err == nil }), nil
}
