package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
)

// InspectFile returns what SQLite finds wrong with the file that all orgs share, up to ten findings.
// On Postgres it looks for nothing.
func (c *Catalog) InspectFile(ctx context.Context) (damage []error, err error) {
	if c.postgres != nil {
		return nil, nil
	}
	findings, err := queryAll(c.reader(ctx), scanValue[string], `PRAGMA integrity_check(10)`)
	if err != nil {
		return nil, err
	}
	for _, text := range findings {
		if text != "ok" {
			damage = append(damage, fmt.Errorf("%w: %s", ErrFileDamaged, text))
		}
	}
	return damage, nil
}

// purposeSQL has, for each table that InspectRows goes through, the SQL for the purpose that a row's
// detail is sealed with. Each must agree with the purpose function of its table.
var purposeSQL = map[string]string{
	"execs":      `'execs/' || branch || '/' || id`,
	"templates":  `'templates/' || id`,
	"settings":   `'settings/' || kind || '/' || name`,
	"events":     `'events/' || branch || '/' || CAST(seq AS TEXT)`,
	"receipts":   `'receipts/' || idempotency_key`,
	"webhooks":   `'webhooks/' || id`,
	"deliveries": `'deliveries/' || id`,
}

// InspectRows returns an error for each of the org's rows whose detail does not open. Of the API
// keys it reports only the first. It leaves out commits and branches, whose damage an Outline shows.
func (o *Org) InspectRows(ctx context.Context) (damage []error, err error) {
	_, keysErr := o.APIKeys(ctx)
	damage = append(damage, keysErr)

	tryToOpen := func(rows *sql.Rows) (rowDamage, err error) {
		var purpose string
		var detail []byte
		if err := rows.Scan(&purpose, &detail); err != nil {
			return nil, err
		}
		return o.openDetail(purpose, detail, new(any)), nil
	}
	for table, purpose := range purposeSQL {
		results, err := queryAll(o.reader(ctx), tryToOpen, `SELECT `+purpose+`, detail FROM `+table+` WHERE org = $1`, o.ID)
		if err != nil {
			return nil, err
		}
		damage = append(damage, results...)
	}
	return slices.DeleteFunc(damage, func(err error) bool { return err == nil }), nil
}
