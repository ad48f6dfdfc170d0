// Package webhook posts an org's events to its URLs, signed as the Standard Webhooks specification
// describes. The catalog writes each delivery in the same transaction as its event, so none is
// lost in a crash.
//
// Start at Hooks. This file manages the webhooks and their logs, schedule.go decides when each
// delivery is tried, send.go makes one attempt, and backpressure.go pauses or disables a webhook when
// its receiver asks for that.
package webhook

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/plaintext"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	// maxWebhooks is how many webhooks one org may have. The manual states it.
	maxWebhooks = 16
	// secretBytes is the number of random bytes in a webhook's secret.
	secretBytes = 32
)

// Hooks manages one org's webhooks. It is safe for concurrent use.
type Hooks struct {
	// AllowPlaintext lets a password in a URL cross the network without TLS. It may be set only before
	// the first use.
	AllowPlaintext bool

	catalog   *catalog.Org
	transport http.RoundTripper
	log       *slog.Logger
	onAttempt func(api.DeliveryState)

	// changing is held while a webhook is added or removed, including the calls of the catalog.
	changing sync.Mutex
	// wakeUp holds a token when Run should look for new deliveries.
	wakeUp chan struct{}
}

// New returns an org's hooks, which send nothing until Run or Send is called. After each attempt,
// onAttempt is called with the state in which that attempt left its delivery.
func New(org *catalog.Org, transport http.RoundTripper, log *slog.Logger, onAttempt func(api.DeliveryState)) *Hooks {
	return &Hooks{catalog: org, transport: transport, log: log, onAttempt: onAttempt, wakeUp: make(chan struct{}, 1)}
}

// Add makes a webhook. If key is an idempotency key that has already made one, Add returns that.
func (h *Hooks) Add(ctx context.Context, req api.WebhookRequest, key string) (api.Webhook, error) {
	hook, err := parseRequest(req)
	if err != nil {
		return api.Webhook{}, err
	}
	if err := h.checkLink(hook.URL); err != nil {
		return api.Webhook{}, err
	}
	// The same key always gives the same id, which is how a repeat is recognized.
	hook.ID = catalog.WebhookID.For(h.catalog, key)
	hook.Secret = newSecret()
	hook.CreatedAt = time.Now().UTC()

	h.changing.Lock()
	defer h.changing.Unlock()
	all, err := h.catalog.Webhooks(ctx)
	if err != nil {
		return api.Webhook{}, err
	}
	if earlier, found := findByID(all, hook.ID); found {
		if earlier.URL == hook.URL && slices.Equal(earlier.Events, hook.Events) {
			return earlier, nil
		}
		return api.Webhook{}, api.Errorf(api.CodeKeyConflict, "the key %q made another webhook, %s", key, hook.ID).
			WithHint("Use a new key for each different request.")
	}
	if len(all) >= maxWebhooks {
		return api.Webhook{}, fault.Invalid("there are already %d webhooks", len(all)).
			WithHint("Remove one with `ramet webhook rm`.")
	}
	return hook, h.catalog.AddWebhook(ctx, hook)
}

// parseRequest checks a request, and returns a webhook with its URL and its sorted types of event.
func parseRequest(req api.WebhookRequest) (api.Webhook, error) {
	address := strings.TrimSpace(req.URL)
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return api.Webhook{}, fault.Invalid("%.200q is not an http or https URL", req.URL).
			WithHint("Write one such as https://example.com/hooks/ramet.")
	}
	// The list must not be nil, since it is sent as a JSON array.
	events := append([]api.EventType{}, req.Events...)
	slices.Sort(events)
	for _, event := range events {
		if !slices.Contains(api.EventTypes, event) {
			return api.Webhook{}, fault.Invalid("%.200q is not a type of event", event).
				WithHint("The types are %s.", api.EventTypes)
		}
	}
	return api.Webhook{URL: address, Events: slices.Compact(events)}, nil
}

// checkLink refuses a URL whose password would cross the network in the clear.
func (h *Hooks) checkLink(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.User == nil || h.AllowPlaintext || !plaintext.Exposes(u) || u.Hostname() == api.HostName {
		return err
	}
	return plaintext.Refusal("the password in the webhook's URL would cross the network in the clear",
		"Use https://, or leave the password out and check each delivery's signature.")
}

// newSecret returns a signing secret in the form that Standard Webhooks prescribes.
func newSecret() string {
	secret := make([]byte, secretBytes)
	rand.Read(secret)
	return "whsec_" + base64.StdEncoding.EncodeToString(secret)
}

func findByID(hooks []api.Webhook, id string) (_ api.Webhook, found bool) {
	for _, hook := range hooks {
		if hook.ID == id {
			return hook, true
		}
	}
	return api.Webhook{}, false
}

// List lists the webhooks, without their secrets.
func (h *Hooks) List(ctx context.Context) ([]api.Webhook, error) {
	all, err := h.catalog.Webhooks(ctx)
	for i := range all {
		all[i] = describeWebhook(all[i])
	}
	return append([]api.Webhook{}, all...), err
}

// describeWebhook returns a webhook without its secret, and without a pause that has ended.
func describeWebhook(hook api.Webhook) api.Webhook {
	hook.Secret = ""
	if !hook.PausedUntil.After(time.Now()) {
		hook.PausedUntil = time.Time{}
	}
	return hook
}

// find returns the org's webhook with this id, or an error for the user.
func (h *Hooks) find(ctx context.Context, id string) (api.Webhook, error) {
	all, err := h.catalog.Webhooks(ctx)
	if err != nil {
		return api.Webhook{}, err
	}
	hook, found := findByID(all, id)
	if !found {
		return api.Webhook{}, errNoWebhook(id)
	}
	return hook, nil
}

func errNoWebhook(id string) *api.Error {
	return api.Errorf(api.CodeNotFound, "no webhook has the id %.200q", id).WithHint("`ramet webhook ls` lists them.")
}

// Remove removes a webhook, with its log and its pending deliveries.
func (h *Hooks) Remove(ctx context.Context, id string) error {
	h.changing.Lock()
	defer h.changing.Unlock()
	if _, err := h.find(ctx, id); err != nil {
		return err
	}
	return h.catalog.DeleteWebhook(ctx, id)
}

// describeDelivery returns a delivery as the API shows it.
func describeDelivery(hook api.Webhook, d catalog.Delivery) api.Delivery {
	described := api.Delivery{
		ID:       d.ID,
		Webhook:  d.Webhook,
		State:    d.State,
		Event:    d.Event,
		Attempts: append([]api.Attempt{}, d.Attempts...),
	}
	if d.State == api.DeliveryPending {
		described.NextAt = dueAt(hook, d)
	}
	return described
}

// Deliveries returns a page of a webhook's log, newest first. An empty state selects all states.
// before is empty for the first page, and otherwise the Next of the previous page.
func (h *Hooks) Deliveries(
	ctx context.Context, id string, state api.DeliveryState, before string, limit int,
) (api.DeliveryPage, error) {
	page := api.DeliveryPage{Items: []api.Delivery{}}
	hook, err := h.find(ctx, id)
	if err != nil {
		return page, err
	}
	if before != "" && !catalog.DeliveryID.IsValid(before) {
		return page, fault.Invalid("%.200q is not a delivery's id", before).WithHint("Give the next of the page before.")
	}
	// One extra row shows whether another page follows.
	rows, err := h.catalog.Deliveries(ctx, id, state, before, limit+1)
	if err != nil {
		return page, err
	}
	if len(rows) > limit {
		rows = rows[:limit]
		page.Next = rows[limit-1].ID
	}
	for _, d := range rows {
		page.Items = append(page.Items, describeDelivery(hook, d))
	}
	return page, nil
}

// Retry makes a delivery pending and due now, whatever its state, and starts its backoff afresh.
// It still waits for the end of its webhook's pause.
func (h *Hooks) Retry(ctx context.Context, id, deliveryID string) (api.Delivery, error) {
	hook, err := h.find(ctx, id)
	if err != nil {
		return api.Delivery{}, err
	}
	if hook.Disabled {
		return api.Delivery{}, fault.Invalid("webhook %s is disabled, because %s", id, hook.DisabledReason).
			WithHint("Turn it on with `ramet webhook enable %s`.", id)
	}
	notFound := api.Errorf(api.CodeNotFound, "webhook %s has no delivery %.200q", id, deliveryID).
		WithHint("`ramet webhook log %s` lists them.", id)
	if !catalog.DeliveryID.IsValid(deliveryID) {
		return api.Delivery{}, notFound
	}
	d, err := h.catalog.ChangeDelivery(ctx, id, deliveryID, func(d *catalog.Delivery) {
		d.State = api.DeliveryPending
		d.NextAt = time.Now().UTC()
		d.Failures = 0
	})
	if err != nil {
		return api.Delivery{}, fault.OrMissing(err, notFound)
	}
	h.Poke()
	return describeDelivery(hook, d), nil
}
