package api

import "time"

// Webhook is a URL to which an org's events are posted.
type Webhook struct {
	ID        string      `json:"id" doc:"The webhook's id."`
	URL       string      `json:"url" doc:"The URL that events are posted to."`
	Events    []EventType `json:"events" nullable:"false" doc:"The types of event that are sent. If it is empty, all are."`
	Secret    string      `json:"secret,omitempty" doc:"The secret that signs the deliveries. Only the reply that makes the webhook has it."`
	CreatedAt time.Time   `json:"created_at" doc:"When the webhook was made."`

	Disabled       bool      `json:"disabled" doc:"Whether nothing is sent until the webhook is enabled again."`
	DisabledReason string    `json:"disabled_reason,omitempty" doc:"Why the webhook is disabled, in words for a person."`
	DisabledAt     time.Time `json:"disabled_at,omitzero" required:"false" doc:"When the webhook was disabled."`
	PausedUntil    time.Time `json:"paused_until,omitzero" required:"false" doc:"Until when all deliveries wait, because the receiver asked for that or is overloaded."`
}

// WebhookList is a list of webhooks, oldest first.
type WebhookList struct {
	Items []Webhook `json:"items" nullable:"false" doc:"The webhooks."`
}

// WebhookRequest asks for a webhook.
type WebhookRequest struct {
	URL    string      `json:"url" maxLength:"2048" doc:"The URL to post events to."`
	Events []EventType `json:"events,omitempty" doc:"The types of event to send. By default, all are sent."`
}

// WebhookPayload is the body that is posted to a webhook's URL.
type WebhookPayload struct {
	Type      EventType `json:"type" doc:"The event's type."`
	Timestamp time.Time `json:"timestamp" doc:"When the event happened."`
	Data      Event     `json:"data" doc:"The event."`
}

// DeliveryState is how far a delivery has come.
type DeliveryState string

// The states of a delivery.
const (
	DeliveryPending   DeliveryState = "pending"
	DeliveryDelivered DeliveryState = "delivered"
	DeliveryFailed    DeliveryState = "failed"
)

// Delivery is one event on its way to one webhook.
type Delivery struct {
	ID       string        `json:"id" doc:"The delivery's id, which every attempt sends in the header webhook-id."`
	Webhook  string        `json:"webhook" doc:"The webhook's id."`
	State    DeliveryState `json:"state" enum:"pending,delivered,failed" doc:"How far the delivery has come."`
	Event    Event         `json:"event" doc:"The event to deliver."`
	Attempts []Attempt     `json:"attempts" nullable:"false" doc:"The latest attempts, oldest first."`
	NextAt   time.Time     `json:"next_at,omitzero" required:"false" doc:"When a pending delivery will be tried next."`
}

// Attempt is one try at a delivery.
type Attempt struct {
	Time       time.Time `json:"time" doc:"When the attempt was made."`
	Status     int       `json:"status,omitempty" doc:"The HTTP status of the receiver's reply."`
	Error      string    `json:"error,omitempty" doc:"Why there was no reply."`
	DurationMS float64   `json:"duration_ms" doc:"How long the attempt took, in milliseconds."`
}

// DeliveryPage is one page of a webhook's log.
type DeliveryPage struct {
	Items []Delivery `json:"items" nullable:"false" doc:"The deliveries, newest first."`
	Next  string     `json:"next,omitempty" doc:"The value to pass as before for the next page. It is absent on the last page."`
}
