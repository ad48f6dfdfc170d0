package catalog

import (
	"context"
	"database/sql"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Webhooks returns the org's, with their secrets, oldest first.
func (o *Org) Webhooks(ctx context.Context) ([]api.Webhook, error) { return o.webhooks(o.read(ctx)) }

func (o *Org) webhooks(t tx) ([]api.Webhook, error) {
	return list(t, func(rows *sql.Rows) (hook api.Webhook, err error) {
		var detail []byte
		if err = rows.Scan(&hook.ID, &detail); err == nil {
			err = o.unbox("webhooks/"+hook.ID, detail, &hook)
		}
		return hook, err
	}, `SELECT id, detail FROM webhooks WHERE org = $1 ORDER BY created_at, id`, o.ID)
}

// AddWebhook adds one, which gets the events from then on.
func (o *Org) AddWebhook(ctx context.Context, hook api.Webhook) error {
	return o.write(ctx, func(t tx) error {
		return t.execOne(`INSERT INTO webhooks (org, id, created_at, detail) VALUES ($1, $2, $3, $4)`, o.ID, hook.ID, hook.CreatedAt.UnixNano(), o.box("webhooks/"+hook.ID, hook))
	})
}

// DeleteWebhook removes one, with its deliveries.
func (o *Org) DeleteWebhook(ctx context.Context, id string) error {
	return o.write(ctx, func(t tx) error { return t.execOne(`DELETE FROM webhooks WHERE org = $1 AND id = $2`, o.ID, id) })
}

// Delivery is a row of deliveries.
type Delivery struct {
	Webhook, ID string
	State       api.DeliveryState
	NextAt      time.Time
	DeliveryDetail
}

// DeliveryDetail is the sealed part of a Delivery.
type DeliveryDetail struct {
	Event    api.Event     `json:"event"`
	Attempts []api.Attempt `json:"attempts,omitempty"`
	Failures int           `json:"failures,omitempty"` // since it last became pending
}

const selectDeliveries = `SELECT webhook, id, state, next_at, detail FROM deliveries WHERE org = $1 AND webhook = $2 `

func (o *Org) scanDelivery(rows *sql.Rows) (d Delivery, err error) {
	var detail []byte
	if err = rows.Scan(&d.Webhook, &d.ID, &d.State, nanos{&d.NextAt}, &detail); err == nil {
		err = o.unbox("deliveries/"+d.ID, detail, &d.DeliveryDetail)
	}
	return d, err
}

func (o *Org) addDelivery(t tx, webhook string, e api.Event) error {
	id := DeliveryID.New()
	err := t.execOne(`INSERT INTO deliveries (org, webhook, id, state, next_at, created_at, detail) VALUES ($1, $2, $3, 'pending', $4, $4, $5)`,
		o.ID, webhook, id, e.Time.UnixNano(), o.box("deliveries/"+id, DeliveryDetail{Event: e}))
	if err != nil {
		return err
	}
	return t.queue(DeliveryRef{o.ID, webhook, id, e.Time})
}

// DeliveryRef names a delivery of any org. Its JSON is stored, with a job.
type DeliveryRef struct {
	Org     string    `json:"org"`
	Webhook string    `json:"webhook"`
	ID      string    `json:"id"`
	Due     time.Time `json:"due"` // a job for another time than the row's is out of date
}

func (t tx) queue(d DeliveryRef) error {
	if t.c.Queue == nil {
		return nil
	}
	return t.c.Queue(t.ctx, t.open, d)
}

// Delivery returns one.
func (o *Org) Delivery(ctx context.Context, webhook, id string) (Delivery, error) {
	return first(list(o.read(ctx), o.scanDelivery, selectDeliveries+`AND id = $3`, o.ID, webhook, id))
}

// Deliveries returns up to limit of a webhook's, newest first. Unless they are
// empty, state selects them, and they are older than the delivery before.
func (o *Org) Deliveries(ctx context.Context, webhook string, state api.DeliveryState, before string, limit int) ([]Delivery, error) {
	return list(o.read(ctx), o.scanDelivery, selectDeliveries+`AND (state = $3 OR $3 = '')
		AND ($4 = '' OR (created_at, id) < (SELECT created_at, id FROM deliveries WHERE webhook = $2 AND id = $4))
		ORDER BY created_at DESC, id DESC LIMIT $5`, o.ID, webhook, state, before, limit)
}

// PendingDeliveries returns the first limit of a webhook's, in their turn.
func (o *Org) PendingDeliveries(ctx context.Context, webhook string, limit int) ([]Delivery, error) {
	return list(o.read(ctx), o.scanDelivery, selectDeliveries+`AND state = 'pending' ORDER BY next_at LIMIT $3`, o.ID, webhook, limit)
}

// ChangeDelivery reads a delivery, and writes what change makes of it. One that is left pending is queued anew.
func (o *Org) ChangeDelivery(ctx context.Context, webhook, id string, change func(*Delivery)) (d Delivery, err error) {
	err = o.writeBeside(ctx, func(t tx) (err error) {
		if err := t.execOne(`UPDATE deliveries SET state = state WHERE org = $1 AND id = $2`, o.ID, id); err != nil { // which locks the row
			return err
		}
		if d, err = first(list(t, o.scanDelivery, selectDeliveries+`AND id = $3`, o.ID, webhook, id)); err != nil {
			return err
		}
		change(&d)
		err = t.execOne(`UPDATE deliveries SET state = $3, next_at = $4, detail = $5 WHERE org = $1 AND id = $2`,
			o.ID, id, d.State, d.NextAt.UnixNano(), o.box("deliveries/"+id, d.DeliveryDetail))
		if err != nil || d.State != api.DeliveryPending {
			return err
		}
		return t.queue(DeliveryRef{o.ID, webhook, id, d.NextAt})
	})
	return d, err
}
