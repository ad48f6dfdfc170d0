package catalog

import (
	"context"
	"database/sql"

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

// DeleteWebhook deletes a webhook with its deliveries, or fails with ErrNotFound.
func (o *Org) DeleteWebhook(ctx context.Context, id string) error {
	return o.writeExclusive(ctx, func(q querier) error {
		return q.execOne(`DELETE FROM webhooks WHERE org = $1 AND id = $2`, o.ID, id)
	})
}
