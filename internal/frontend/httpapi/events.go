package httpapi

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
)

// WebhookPath names a webhook.
type WebhookPath struct {
	Webhook string `path:"webhook" doc:"A webhook's id."`
}

type (
	eventPage struct {
		BranchPath
		Cursor
		PageSize
	}
	webhookCreation struct {
		Once string `header:"Idempotency-Key" maxLength:"256" doc:"A repeat returns the same webhook."`
		Body api.WebhookRequest
	}
	deliveryPage struct {
		WebhookPath
		State  api.DeliveryState `query:"state" enum:"pending,delivered,failed" doc:"Without one, all."`
		Before string            `query:"before" doc:"The next of the page before."`
		PageSize
	}
	deliveryPath struct {
		WebhookPath
		Delivery string `path:"delivery" doc:"A delivery's id."`
	}
)

func (s *server) eventRoutes() {
	route(s, "GET /branches/{branch}/events", "getEvents", "Read a page of a branch's events", func(ctx context.Context, in *eventPage) (api.EventPage, error) {
		return org(ctx).Events(ctx, in.Branch, in.AfterSeq, in.Limit)
	})
	watch := operation("GET /watch", "watch", "Follow the output and events of many branches, on a WebSocket")
	watch.Description = "Each text message is one JSON object: a WatchRequest from the client, and a Notice from the daemon."
	spec := s.api.OpenAPI()
	schemas := spec.Components.Schemas
	asJSON := func(schema *huma.Schema) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{"application/json": {Schema: schema}}
	}
	watch.DefaultStatus, watch.Responses = http.StatusSwitchingProtocols, map[string]*huma.Response{"101": {
		Description: "The connection is now a WebSocket, with these messages.",
		Content:     asJSON(&huma.Schema{AnyOf: []*huma.Schema{schemaOf[api.WatchRequest](schemas), schemaOf[api.Notice](schemas)}}),
	}}
	raw(s, watch, s.watch)
	spec.Webhooks = map[string]*huma.PathItem{"event": {Post: &huma.Operation{
		Summary:     "What a webhook gets, signed as Standard Webhooks has it",
		RequestBody: &huma.RequestBody{Required: true, Content: asJSON(schemaOf[api.WebhookPayload](schemas))},
		Responses:   map[string]*huma.Response{"2XX": {Description: "It is delivered."}},
	}}}

	route(s, "GET /webhooks", "listWebhooks", "List the webhooks", func(ctx context.Context, _ *struct{}) (list api.WebhookList, err error) {
		list.Items, err = org(ctx).Webhooks.List(ctx)
		return list, err
	})
	route(s, "POST /webhooks", "createWebhook", "Have each event posted to a URL", func(ctx context.Context, in *webhookCreation) (api.Webhook, error) {
		return org(ctx).Webhooks.Add(ctx, in.Body, in.Once)
	})
	action(s, "DELETE /webhooks/{webhook}", "removeWebhook", "Remove a webhook, with its log", func(ctx context.Context, in *WebhookPath) error {
		return org(ctx).Webhooks.Remove(ctx, in.Webhook)
	})
	route(s, "GET /webhooks/{webhook}/deliveries", "getDeliveries", "Read a page of a webhook's log, newest first", func(ctx context.Context, in *deliveryPage) (api.DeliveryPage, error) {
		return org(ctx).Webhooks.Deliveries(ctx, in.Webhook, in.State, in.Before, in.Limit)
	})
	route(s, "POST /webhooks/{webhook}/deliveries/{delivery}/retry", "retryDelivery", "Send a delivery again, now", func(ctx context.Context, in *deliveryPath) (api.Delivery, error) {
		return org(ctx).Webhooks.Retry(ctx, in.Webhook, in.Delivery)
	})
}
