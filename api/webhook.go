package api

import "time"

// Webhook is a URL that gets an org's events.
type Webhook struct {
	ID        string      `json:"id"`
	URL       string      `json:"url"`
	Events    []EventType `json:"events" nullable:"false" doc:"If it is empty, all."`
	Secret    string      `json:"secret,omitempty" doc:"Signs its deliveries. Only in the reply that makes the webhook."`
	CreatedAt time.Time   `json:"created_at"`
}

// WebhookList is a list of webhooks, oldest first.
type WebhookList struct {
	Items []Webhook `json:"items" nullable:"false"`
}

// WebhookRequest asks for a webhook.
type WebhookRequest struct {
	URL    string      `json:"url" maxLength:"2048"`
	Events []EventType `json:"events,omitempty" doc:"The types to send. The default is all."`
}

// WebhookPayload is the body of a delivery.
type WebhookPayload struct {
	Type      EventType `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Event     `json:"data"`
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
	ID       string        `json:"id" doc:"The header webhook-id of every attempt."`
	Webhook  string        `json:"webhook"`
	State    DeliveryState `json:"state" enum:"pending,delivered,failed"`
	Event    Event         `json:"event"`
	Attempts []Attempt     `json:"attempts" nullable:"false" doc:"The latest, oldest first."`
	NextAt   time.Time     `json:"next_at,omitzero" required:"false" doc:"When a pending one is tried."`
}

// Attempt is one try at a delivery.
type Attempt struct {
	Time       time.Time `json:"time"`
	Status     int       `json:"status,omitempty" doc:"The receiver's HTTP status."`
	Error      string    `json:"error,omitempty" doc:"Why there is no status."`
	DurationMS float64   `json:"duration_ms"`
}

// DeliveryPage is a run of deliveries, newest first.
type DeliveryPage struct {
	Items []Delivery `json:"items" nullable:"false"`
	Next  string     `json:"next,omitempty" doc:"The before of the next page, if there is one."`
}
