package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

func eventPurpose(branch string, seq uint64) string { return fmt.Sprint("events/", branch, "/", seq) }

// Events returns up to limit of a branch's events after a number.
func (o *Org) Events(ctx context.Context, branch string, after uint64, limit int) ([]api.Event, error) {
	return list(o.read(ctx), func(rows *sql.Rows) (e api.Event, err error) {
		var detail []byte
		if err = rows.Scan(&e.Seq, &detail); err == nil {
			err = o.unbox(eventPurpose(branch, e.Seq), detail, &e)
		}
		return e, err
	}, `SELECT seq, detail FROM events WHERE org = $1 AND branch = $2 AND seq > $3 ORDER BY seq LIMIT $4`, o.ID, branch, int64(after), limit)
}

func (o *Org) addEvents(t tx, events []api.Event) error {
	if len(events) == 0 {
		return nil
	}
	hooks, err := o.webhooks(t)
	for i := 0; i < len(events) && err == nil; i++ {
		e := events[i]
		err = t.execOne(`INSERT INTO events (org, branch, seq, detail) VALUES ($1, $2, $3, $4)`, o.ID, e.Branch, int64(e.Seq), o.box(eventPurpose(e.Branch, e.Seq), e))
		for _, hook := range hooks {
			if err == nil && (len(hook.Events) == 0 || slices.Contains(hook.Events, e.Type)) {
				err = o.addDelivery(t, hook.ID, e)
			}
		}
	}
	return err
}
