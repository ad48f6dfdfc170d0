// Package webhook sends an org's events to its URLs, as Standard Webhooks. The
// catalog writes each delivery with its event, so none is lost.
package webhook

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// maxWebhooks is stated in docs/limits.md.
const maxWebhooks = 16

// Hooks is one org's webhooks. It is safe for concurrent use.
type Hooks struct {
	rows      *catalog.Org
	transport http.RoundTripper
	log       *slog.Logger
	attempted func(api.DeliveryState)

	adding sync.Mutex
	work   chan struct{}
}

// New returns hooks that send nothing until Run. attempted is called with the
// state in which each attempt leaves its delivery.
func New(rows *catalog.Org, transport http.RoundTripper, log *slog.Logger, attempted func(api.DeliveryState)) *Hooks {
	return &Hooks{rows: rows, transport: transport, log: log, attempted: attempted, work: make(chan struct{}, 1)}
}

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

// Add makes a webhook, or returns the one that was made under an idempotency key.
func (h *Hooks) Add(ctx context.Context, req api.WebhookRequest, key string) (api.Webhook, error) {
	secret := make([]byte, 32)
	rand.Read(secret)
	hook := api.Webhook{
		ID: catalog.WebhookID.For(h.rows, key), URL: strings.TrimSpace(req.URL), Events: append([]api.EventType{}, slices.Compact(slices.Sorted(slices.Values(req.Events)))...),
		Secret: "whsec_" + base64.StdEncoding.EncodeToString(secret), CreatedAt: time.Now().UTC(),
	}
	if u, err := url.Parse(hook.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return api.Webhook{}, invalid("%.200q is not an http or https URL", req.URL).WithHint("Write one such as https://example.com/hooks/ramet.")
	}
	for _, kind := range hook.Events {
		if !slices.Contains(api.EventTypes, kind) {
			return api.Webhook{}, invalid("%.200q is not a type of event", kind).WithHint("The types are %s.", api.EventTypes)
		}
	}
	h.adding.Lock()
	defer h.adding.Unlock()
	all, err := h.rows.Webhooks(ctx)
	switch i := slices.IndexFunc(all, func(old api.Webhook) bool { return old.ID == hook.ID }); {
	case err != nil:
		return api.Webhook{}, err
	case i >= 0 && all[i].URL == hook.URL && slices.Equal(all[i].Events, hook.Events):
		return all[i], nil
	case i >= 0:
		return api.Webhook{}, api.Errorf(api.CodeKeyConflict, "the key %q made another webhook, %s", key, hook.ID).WithHint("Use a new key for each different request.")
	case len(all) >= maxWebhooks:
		return api.Webhook{}, invalid("there are already %d webhooks", len(all)).WithHint("Remove one with `ramet webhook rm`.")
	}
	return hook, h.rows.AddWebhook(ctx, hook)
}

// List lists the webhooks, without their secrets.
func (h *Hooks) List(ctx context.Context) ([]api.Webhook, error) {
	all, err := h.rows.Webhooks(ctx)
	for i := range all {
		all[i].Secret = ""
	}
	return append([]api.Webhook{}, all...), err
}

func (h *Hooks) check(ctx context.Context, id string) error {
	all, err := h.rows.Webhooks(ctx)
	if err == nil && !slices.ContainsFunc(all, func(hook api.Webhook) bool { return hook.ID == id }) {
		return api.Errorf(api.CodeNotFound, "no webhook has the id %.200q", id).WithHint("`ramet webhook ls` lists them.")
	}
	return err
}

// Remove removes a webhook, with its log and what it was yet to get.
func (h *Hooks) Remove(ctx context.Context, id string) error {
	h.adding.Lock()
	defer h.adding.Unlock()
	if err := h.check(ctx, id); err != nil {
		return err
	}
	return h.rows.DeleteWebhook(ctx, id)
}

func view(d catalog.Delivery) api.Delivery {
	v := api.Delivery{ID: d.ID, Webhook: d.Webhook, State: d.State, Event: d.Event, Attempts: append([]api.Attempt{}, d.Attempts...)}
	if d.State == api.DeliveryPending {
		v.NextAt = d.NextAt
	}
	return v
}

// Deliveries returns a page of a webhook's log. An empty state selects all.
func (h *Hooks) Deliveries(ctx context.Context, id string, state api.DeliveryState, before string, limit int) (api.DeliveryPage, error) {
	page := api.DeliveryPage{Items: []api.Delivery{}}
	if err := h.check(ctx, id); err != nil {
		return page, err
	}
	if before != "" && !catalog.DeliveryID.Whole(before) {
		return page, invalid("%.200q is not a delivery's id", before).WithHint("Give the next of the page before.")
	}
	rows, err := h.rows.Deliveries(ctx, id, state, before, limit+1)
	if len(rows) > limit {
		rows, page.Next = rows[:limit], rows[limit-1].ID
	}
	for _, d := range rows {
		page.Items = append(page.Items, view(d))
	}
	return page, err
}

// Retry makes a delivery pending and due, whatever became of it.
func (h *Hooks) Retry(ctx context.Context, id, delivery string) (api.Delivery, error) {
	if err := h.check(ctx, id); err != nil {
		return api.Delivery{}, err
	}
	d, err := catalog.Delivery{}, catalog.ErrNotFound
	if catalog.DeliveryID.Whole(delivery) {
		d, err = h.rows.ChangeDelivery(ctx, id, delivery, func(d *catalog.Delivery) {
			d.State, d.NextAt, d.Failures = api.DeliveryPending, time.Now().UTC(), 0
		})
	}
	if errors.Is(err, catalog.ErrNotFound) {
		err = api.Errorf(api.CodeNotFound, "webhook %s has no delivery %.200q", id, delivery).WithHint("`ramet webhook log %s` lists them.", id)
	}
	h.Poke()
	return view(d), err
}
