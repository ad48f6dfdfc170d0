package httpapi

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
)

// WebhookPath is the path parameter that names a webhook.
type WebhookPath struct {
	Webhook string `path:"webhook" doc:"The webhook's id."`
}

type (
	eventPage struct {
		BranchPath
		Cursor
		PageSize
	}
	webhookCreation struct {
		IdempotencyKey string `header:"Idempotency-Key" maxLength:"256" doc:"A repeat with the same key returns the same webhook."`
		Body           api.WebhookRequest
	}
	deliveryPage struct {
		WebhookPath
		State  api.DeliveryState `query:"state" enum:"pending,delivered,failed" doc:"Lists only the deliveries in this state. By default, all are listed."`
		Before string            `query:"before" doc:"The previous page's value of next. By default, the page starts at the newest delivery."`
		PageSize
	}
	deliveryPath struct {
		WebhookPath
		Delivery string `path:"delivery" doc:"The delivery's id."`
	}
)

func (s *server) eventRoutes() {
	sec := s.section("Events and webhooks",
		"Each branch numbers its events from 1. A client can read them in pages, follow them on a "+
			"WebSocket, or have each posted to a URL as a `WebhookPayload`.")

	route(sec, operation{
		id:          "getEvents",
		pattern:     "GET /branches/{branch}/events",
		summary:     "Read a page of a branch's events",
		description: "Returns the next events of a branch, oldest first.",
		policy:      policy{placement: ownerWithoutWaking},
	}, func(ctx context.Context, in *eventPage) (api.EventPage, error) {
		return org(ctx).Streams.Events(ctx, in.Branch, in.AfterSeq, in.Limit)
	})

	raw(sec, operation{
		id:      "watch",
		pattern: "GET /watch",
		summary: "Follow many branches on a WebSocket",
		description: "Opens a WebSocket that carries the output and the events of any number of branches. Each text " +
			"message is one JSON object: a `WatchRequest` from the client, or a `Notice` from the daemon.",
	}, describeWatch(s.api.OpenAPI()), s.serveWatch)

	route(sec, operation{
		id:          "listWebhooks",
		pattern:     "GET /webhooks",
		summary:     "List the webhooks",
		description: "Lists the org's webhooks, oldest first and without their secrets.",
	}, func(ctx context.Context, _ *struct{}) (list api.WebhookList, err error) {
		list.Items, err = org(ctx).Webhooks.List(ctx)
		return list, err
	})

	route(sec, operation{
		id:      "createWebhook",
		pattern: "POST /webhooks",
		summary: "Add a webhook",
		description: "Has the org's events posted to a URL. Only this reply holds the `secret` that signs the " +
			"deliveries.",
		policy: policy{idempotency: handlerOwnsKey},
	}, func(ctx context.Context, in *webhookCreation) (api.Webhook, error) {
		return org(ctx).Webhooks.Add(ctx, in.Body, in.IdempotencyKey)
	})

	action(sec, operation{
		id:          "removeWebhook",
		pattern:     "DELETE /webhooks/{webhook}",
		summary:     "Remove a webhook",
		description: "Removes a webhook together with its log of deliveries.",
	}, func(ctx context.Context, in *WebhookPath) error {
		return org(ctx).Webhooks.Remove(ctx, in.Webhook)
	})

	route(sec, operation{
		id:      "enableWebhook",
		pattern: "POST /webhooks/{webhook}/enable",
		summary: "Enable a webhook",
		description: "Turns a webhook on again after its receiver answered 410. It also ends a pause, and sends the " +
			"pending deliveries now.",
	}, func(ctx context.Context, in *WebhookPath) (api.Webhook, error) {
		return org(ctx).Webhooks.Enable(ctx, in.Webhook)
	})

	route(sec, operation{
		id:      "getDeliveries",
		pattern: "GET /webhooks/{webhook}/deliveries",
		summary: "Read a page of a webhook's log",
		description: "Returns a webhook's deliveries, newest first. Pass the reply's `next` as `before` to get the " +
			"following page.",
	}, func(ctx context.Context, in *deliveryPage) (api.DeliveryPage, error) {
		return org(ctx).Webhooks.Deliveries(ctx, in.Webhook, in.State, in.Before, in.Limit)
	})

	route(sec, operation{
		id:          "retryDelivery",
		pattern:     "POST /webhooks/{webhook}/deliveries/{delivery}/retry",
		summary:     "Retry a delivery",
		description: "Sends a delivery again now, or at the end of its webhook's pause. The webhook must be enabled.",
	}, func(ctx context.Context, in *deliveryPath) (api.Delivery, error) {
		return org(ctx).Webhooks.Retry(ctx, in.Webhook, in.Delivery)
	})

	describeWebhookDelivery(s.api.OpenAPI())
}

func describeWatch(spec *huma.OpenAPI) huma.Operation {
	schemas := spec.Components.Schemas
	return describeSocket("The connection is now a WebSocket, with these messages.",
		schemaOf[api.WatchRequest](schemas), schemaOf[api.Notice](schemas))
}

// describeWebhookDelivery adds the request that the daemon sends to a webhook's URL.
func describeWebhookDelivery(spec *huma.OpenAPI) {
	payload := schemaOf[api.WebhookPayload](spec.Components.Schemas)
	spec.Webhooks = map[string]*huma.PathItem{"event": {Post: &huma.Operation{
		Summary:     "Deliver an event to a webhook",
		Description: "The daemon signs this request as the Standard Webhooks specification describes.",
		RequestBody: &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{jsonType: {Schema: payload}}},
		Responses: map[string]*huma.Response{
			"2XX":     {Description: "The event counts as delivered."},
			"410":     {Description: "The webhook is disabled."},
			"default": {Description: "The event is sent again later. `Retry-After`, 429, 502 and 504 pause the whole webhook."},
		},
	}}}
}
