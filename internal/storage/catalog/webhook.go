package catalog

import (
	"context"
	"database/sql"
	"time"

	"github.com/ramet-vm/ramet/api"
)

func webhookPurpose(id string) string { return "webhooks/" + id }

func (o *Org) scanWebhook(rows *sql.Rows) (api.Webhook, error) {
	var hook api.Webhook
	var detail []byte
	if err := rows.Scan(&hook.ID, &detail); err != nil {
		return hook, err
	}
	err := o.openDetail(webhookPurpose(hook.ID), detail, &hook)
	return hook, err
}

// Webhooks returns the org's webhooks with their secrets, oldest first.
func (o *Org) Webhooks(ctx context.Context) ([]api.Webhook, error) { return o.webhooks(o.reader(ctx)) }

func (o *Org) webhooks(q querier) ([]api.Webhook, error) {
	return queryAll(q, o.scanWebhook, `SELECT id, detail FROM webhooks WHERE org = $1 ORDER BY created_at, id`, o.ID)
}

// AddWebhook adds a webhook. It gets deliveries only of the events that are recorded after it.
func (o *Org) AddWebhook(ctx context.Context, hook api.Webhook) error {
	return o.writeExclusive(ctx, func(q querier) error {
		return q.execOne(`INSERT INTO webhooks (org, id, created_at, detail) VALUES ($1, $2, $3, $4)`,
			o.ID, hook.ID, hook.CreatedAt.UnixNano(), o.sealDetail(webhookPurpose(hook.ID), hook))
	})
}

// changeWebhook reads a webhook, lets change edit it, and writes it back. It fails with ErrNotFound if
// there is none. q must be an exclusive write.
func (o *Org) changeWebhook(q querier, id string, change func(*api.Webhook)) (api.Webhook, error) {
	hook, err := queryOne(q, o.scanWebhook, `SELECT id, detail FROM webhooks WHERE org = $1 AND id = $2`, o.ID, id)
	if err != nil {
		return hook, err
	}
	change(&hook)
	return hook, q.execOne(`UPDATE webhooks SET detail = $3 WHERE org = $1 AND id = $2`,
		o.ID, id, o.sealDetail(webhookPurpose(id), hook))
}

const (
	wherePending = ` WHERE org = $1 AND webhook = $2 AND state = 'pending'`
	failPending  = `UPDATE deliveries SET state = 'failed'` + wherePending
)

// DisableWebhook makes a webhook's pending deliveries fail, and keeps later events from adding any.
func (o *Org) DisableWebhook(ctx context.Context, id, reason string, now time.Time) error {
	return o.writeExclusive(ctx, func(q querier) error {
		_, err := o.changeWebhook(q, id, func(hook *api.Webhook) {
			hook.Disabled, hook.DisabledReason, hook.DisabledAt = true, reason, now
		})
		if err != nil {
			return err
		}
		_, err = q.exec(failPending, o.ID, id)
		return err
	})
}

// PauseWebhook makes a webhook's pause last at least until a time. Its pending deliveries that were
// created before giveUpBefore fail.
func (o *Org) PauseWebhook(ctx context.Context, id string, until, giveUpBefore time.Time) error {
	return o.writeExclusive(ctx, func(q querier) error {
		_, err := o.changeWebhook(q, id, func(hook *api.Webhook) {
			if until.After(hook.PausedUntil) {
				hook.PausedUntil = until
			}
		})
		if err != nil {
			return err
		}
		_, err = q.exec(failPending+` AND created_at < $3`, o.ID, id, giveUpBefore.UnixNano())
		return err
	})
}

// EnableWebhook leaves a webhook neither disabled nor paused, and makes its pending deliveries due now.
func (o *Org) EnableWebhook(ctx context.Context, id string, now time.Time) (hook api.Webhook, err error) {
	err = o.writeExclusive(ctx, func(q querier) (err error) {
		hook, err = o.changeWebhook(q, id, func(hook *api.Webhook) {
			hook.Disabled, hook.DisabledReason, hook.DisabledAt = false, "", time.Time{}
			hook.PausedUntil = time.Time{}
		})
		if err != nil {
			return err
		}
		pending, err := queryAll(q, scanValue[string], `UPDATE deliveries SET next_at = $3`+wherePending+` RETURNING id`,
			o.ID, id, now.UnixNano())
		if err != nil {
			return err
		}
		for _, delivery := range pending {
			if err := queueDelivery(q, DeliveryRef{Org: o.ID, Webhook: id, ID: delivery, Due: now}); err != nil {
				return err
			}
		}
		return nil
	})
	return hook, err
}

// DeleteWebhook deletes a webhook with its deliveries, or fails with ErrNotFound.
func (o *Org) DeleteWebhook(ctx context.Context, id string) error {
	return o.writeExclusive(ctx, func(q querier) error {
		return q.execOne(`DELETE FROM webhooks WHERE org = $1 AND id = $2`, o.ID, id)
	})
}
