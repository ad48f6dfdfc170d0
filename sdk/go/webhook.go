package ramet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// CreateWebhook has the org's events posted to a URL. No later call gives the webhook's secret.
func (c *Client) CreateWebhook(ctx context.Context, req api.WebhookRequest) (api.Webhook, error) {
	return call[api.Webhook](ctx, c, post(route("webhooks"), req))
}

// ListWebhooks lists the webhooks.
func (c *Client) ListWebhooks(ctx context.Context) ([]api.Webhook, error) {
	return items[api.Webhook](ctx, c, get(route("webhooks")))
}

// RemoveWebhook removes a webhook, with its log and its pending deliveries.
func (c *Client) RemoveWebhook(ctx context.Context, webhook Ref) error {
	return c.do(ctx, del(route("webhooks", webhook)))
}

// EnableWebhook turns a disabled webhook on again, ends any pause, and sends its pending deliveries now.
func (c *Client) EnableWebhook(ctx context.Context, webhook Ref) (api.Webhook, error) {
	return call[api.Webhook](ctx, c, post(route("webhooks", webhook, "enable"), nil))
}

// DeliveryFilter selects a page of a webhook's log. The zero value selects the newest page.
type DeliveryFilter struct {
	State api.DeliveryState
	// Before is the Next of the previous page.
	Before string
	Limit  int
}

// GetDeliveries returns a page of a webhook's log, newest first.
func (c *Client) GetDeliveries(ctx context.Context, webhook Ref, filter DeliveryFilter) (api.DeliveryPage, error) {
	r := get(route("webhooks", webhook, "deliveries")).with("state", filter.State).with("before", filter.Before)
	if filter.Limit != 0 {
		r = r.with("limit", filter.Limit)
	}
	return call[api.DeliveryPage](ctx, c, r)
}

// RetryDelivery sends a delivery again, now or at the end of its webhook's pause.
func (c *Client) RetryDelivery(ctx context.Context, webhook, delivery Ref) (api.Delivery, error) {
	return call[api.Delivery](ctx, c, post(route("webhooks", webhook, "deliveries", delivery, "retry"), nil))
}
