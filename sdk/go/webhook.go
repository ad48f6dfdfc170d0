package ramet

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/ramet-vm/ramet/api"
)

// CreateWebhook has the org's events posted to a URL. No later call gives its secret.
func (c *Client) CreateWebhook(ctx context.Context, req api.WebhookRequest) (api.Webhook, error) {
	return call[api.Webhook](ctx, c, request{method: http.MethodPost, path: route("webhooks"), body: req})
}

// ListWebhooks lists the webhooks.
func (c *Client) ListWebhooks(ctx context.Context) ([]api.Webhook, error) {
	return items[api.Webhook](ctx, c, request{method: http.MethodGet, path: route("webhooks")})
}

// RemoveWebhook removes a webhook, with its log and what it was yet to get.
func (c *Client) RemoveWebhook(ctx context.Context, webhook Ref) error {
	return c.remove(ctx, "webhooks", webhook)
}

// DeliveryFilter selects a page of a webhook's log. The zero one is the newest.
type DeliveryFilter struct {
	State  api.DeliveryState
	Before string // the Next of the page before
	Limit  int
}

// GetDeliveries returns a page of a webhook's log, newest first.
func (c *Client) GetDeliveries(ctx context.Context, webhook Ref, f DeliveryFilter) (api.DeliveryPage, error) {
	query := url.Values{"state": {string(f.State)}, "before": {f.Before}}
	if f.Limit != 0 {
		query.Set("limit", strconv.Itoa(f.Limit))
	}
	return call[api.DeliveryPage](ctx, c, request{method: http.MethodGet, path: route("webhooks", webhook, "deliveries"), query: query})
}

// RetryDelivery sends a delivery again, now.
func (c *Client) RetryDelivery(ctx context.Context, webhook, delivery Ref) (api.Delivery, error) {
	return call[api.Delivery](ctx, c, request{method: http.MethodPost, path: route("webhooks", webhook, "deliveries", delivery, "retry")})
}
