package catalog

import (
	"context"
	"database/sql"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Delivery is a row of deliveries: one event that is sent to one webhook.
type Delivery struct {
	Webhook, ID string
	State       api.DeliveryState
	// NextAt is when a pending delivery is to be tried next.
	NextAt time.Time
	DeliveryDetail
}

// DeliveryDetail is the sealed part of a Delivery.
type DeliveryDetail struct {
	Event    api.Event     `json:"event"`
	Attempts []api.Attempt `json:"attempts,omitempty"`
	// Failures counts the attempts that have failed since the delivery last became pending.
	Failures int `json:"failures,omitempty"`
}

// DeliveryRef names a delivery of any org. A fleet stores its JSON in the job that sends it.
type DeliveryRef struct {
	Org     string `json:"org"`
	Webhook string `json:"webhook"`
	ID      string `json:"id"`
	// Due is the delivery's NextAt when the job was queued. If the row has another by now, the job is out of date.
	Due time.Time `json:"due"`
}

func deliveryPurpose(id string) string { return "deliveries/" + id }

const (
	selectDeliveries   = `SELECT webhook, id, state, next_at, detail FROM deliveries WHERE org = $1 AND webhook = $2 `
	selectDeliveryByID = selectDeliveries + `AND id = $3`
)

func (o *Org) scanDelivery(rows *sql.Rows) (Delivery, error) {
	var d Delivery
	var detail []byte
	if err := rows.Scan(&d.Webhook, &d.ID, &d.State, unixNanos{&d.NextAt}, &detail); err != nil {
		return d, err
	}
	err := o.openDetail(deliveryPurpose(d.ID), detail, &d.DeliveryDetail)
	return d, err
}

// addDelivery adds a pending delivery of an event, which is due at once.
func (o *Org) addDelivery(q querier, webhook string, e api.Event) error {
	id := DeliveryID.New()
	err := q.execOne(`INSERT INTO deliveries (org, webhook, id, state, next_at, created_at, detail)
		VALUES ($1, $2, $3, 'pending', $4, $4, $5)`,
		o.ID, webhook, id, e.Time.UnixNano(), o.sealDetail(deliveryPurpose(id), DeliveryDetail{Event: e}))
	if err != nil {
		return err
	}
	return queueDelivery(q, DeliveryRef{Org: o.ID, Webhook: webhook, ID: id, Due: e.Time})
}

// queueDelivery calls Catalog.Queue, if it is set, in q's transaction.
func queueDelivery(q querier, d DeliveryRef) error {
	if q.catalog.Queue == nil {
		return nil
	}
	return q.catalog.Queue(q.ctx, q.tx, d)
}

// queuePendingDeliveries queues every pending delivery of an org.
func queuePendingDeliveries(q querier, org string) error {
	scan := func(rows *sql.Rows) (DeliveryRef, error) {
		var d DeliveryRef
		err := rows.Scan(&d.Org, &d.Webhook, &d.ID, unixNanos{&d.Due})
		return d, err
	}
	pending, err := queryAll(q, scan, `SELECT org, webhook, id, next_at FROM deliveries WHERE org = $1 AND state = 'pending'`, org)
	if err != nil {
		return err
	}
	for _, d := range pending {
		if err := queueDelivery(q, d); err != nil {
			return err
		}
	}
	return nil
}

// Delivery returns one of a webhook's deliveries, or fails with ErrNotFound.
func (o *Org) Delivery(ctx context.Context, webhook, id string) (Delivery, error) {
	return queryOne(o.reader(ctx), o.scanDelivery, selectDeliveryByID, o.ID, webhook, id)
}

// Deliveries returns up to limit of a webhook's deliveries, newest first. If state is set, it returns
// only those in that state. If before is set, it returns only those older than the delivery with that id.
func (o *Org) Deliveries(ctx context.Context, webhook string, state api.DeliveryState, before string, limit int) ([]Delivery, error) {
	const query = selectDeliveries + `AND (state = $3 OR $3 = '')
		AND ($4 = '' OR (created_at, id) < (SELECT created_at, id FROM deliveries WHERE webhook = $2 AND id = $4))
		ORDER BY created_at DESC, id DESC LIMIT $5`
	return queryAll(o.reader(ctx), o.scanDelivery, query, o.ID, webhook, state, before, limit)
}

// PendingDeliveries returns up to limit of a webhook's pending deliveries, the one that is due soonest first.
func (o *Org) PendingDeliveries(ctx context.Context, webhook string, limit int) ([]Delivery, error) {
	const query = selectDeliveries + `AND state = 'pending' ORDER BY next_at LIMIT $3`
	return queryAll(o.reader(ctx), o.scanDelivery, query, o.ID, webhook, limit)
}

// ChangeDelivery reads a delivery, lets change edit it, and writes it back, all in one transaction.
// change may be called more than once. A delivery that is left pending is queued again.
func (o *Org) ChangeDelivery(ctx context.Context, webhook, id string, change func(*Delivery)) (Delivery, error) {
	var d Delivery
	err := o.writeShared(ctx, func(q querier) error {
		// This update changes nothing. It locks the row, in a way that both databases understand.
		err := q.execOne(`UPDATE deliveries SET state = state WHERE org = $1 AND id = $2`, o.ID, id)
		if err != nil {
			return err
		}
		d, err = queryOne(q, o.scanDelivery, selectDeliveryByID, o.ID, webhook, id)
		if err != nil {
			return err
		}
		change(&d)
		err = q.execOne(`UPDATE deliveries SET state = $3, next_at = $4, detail = $5 WHERE org = $1 AND id = $2`,
			o.ID, id, d.State, d.NextAt.UnixNano(), o.sealDetail(deliveryPurpose(id), d.DeliveryDetail))
		if err != nil || d.State != api.DeliveryPending {
			return err
		}
		return queueDelivery(q, DeliveryRef{Org: o.ID, Webhook: webhook, ID: id, Due: d.NextAt})
	})
	return d, err
}
