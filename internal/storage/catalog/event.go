package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

func eventPurpose(branch string, seq uint64) string { return fmt.Sprintf("events/%s/%d", branch, seq) }

// Events returns up to limit of a branch's events whose numbers are greater than after, in order.
func (o *Org) Events(ctx context.Context, branch string, after uint64, limit int) ([]api.Event, error) {
	const query = `SELECT seq, detail FROM events WHERE org = $1 AND branch = $2 AND seq > $3 ORDER BY seq LIMIT $4`
	scan := func(rows *sql.Rows) (api.Event, error) {
		var e api.Event
		var detail []byte
		if err := rows.Scan(&e.Seq, &detail); err != nil {
			return e, err
		}
		err := o.openDetail(eventPurpose(branch, e.Seq), detail, &e)
		return e, err
	}
	return queryAll(o.reader(ctx), scan, query, o.ID, branch, int64(after), limit)
}

// addEvents adds events, and a delivery of each to every enabled webhook that subscribes to its type.
// A webhook that lists no types subscribes to all.
func (o *Org) addEvents(q querier, events []api.Event) error {
	if len(events) == 0 {
		return nil
	}
	hooks, err := o.webhooks(q)
	if err != nil {
		return err
	}
	for _, e := range events {
		err := q.execOne(`INSERT INTO events (org, branch, seq, detail) VALUES ($1, $2, $3, $4)`,
			o.ID, e.Branch, int64(e.Seq), o.sealDetail(eventPurpose(e.Branch, e.Seq), e))
		if err != nil {
			return err
		}
		for _, hook := range hooks {
			if hook.Disabled || len(hook.Events) > 0 && !slices.Contains(hook.Events, e.Type) {
				continue
			}
			if err := o.addDelivery(q, hook.ID, e); err != nil {
				return err
			}
		}
	}
	return nil
}
