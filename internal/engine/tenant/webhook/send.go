package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// docs/reference/events.md states these limits.
const (
	// Retention is how long the log keeps a delivery that has ended.
	Retention = 7 * 24 * time.Hour
	// attemptTimeout is how long a receiver has to answer.
	attemptTimeout = 15 * time.Second
	// keptAttempts is how many of a delivery's latest attempts the log keeps.
	keptAttempts = 16
)

// backoff is the wait after the first failure, the second, and so on. When it is used up, the next
// failure ends the delivery.
var backoff = []time.Duration{
	time.Second, 5 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute, 30 * time.Minute,
	time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, 24 * time.Hour,
}

// attempt posts a delivery once, and records the result. A receiver's failure is not an error:
// it fails only if ctx ends or the catalog cannot be written.
func (h *Hooks) attempt(ctx context.Context, hook api.Webhook, d catalog.Delivery) error {
	started := time.Now().UTC()
	answer, err := h.post(ctx, hook, d)
	if ctx.Err() != nil {
		// The delivery stays due, so the next daemon tries it.
		return context.Cause(ctx)
	}
	result := api.Attempt{Time: started, Status: answer.status, DurationMS: float64(time.Since(started).Microseconds()) / 1000}
	// The outer error only repeats the method and the URL.
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if err != nil {
		result.Error = fmt.Sprintf("%.300s", err)
	}

	// The webhook and the delivery are missing if the webhook was removed meanwhile.
	if err := h.applyBackPressure(ctx, d, answer); err != nil {
		return fault.IgnoreMissing(err)
	}
	d, err = h.catalog.ChangeDelivery(ctx, hook.ID, d.ID, func(d *catalog.Delivery) { applyAttempt(d, result, answer) })
	if err != nil {
		return fault.IgnoreMissing(err)
	}
	h.onAttempt(d.State)
	return nil
}

// applyAttempt adds an attempt to a delivery's log, and then ends the delivery or schedules its retry.
func applyAttempt(d *catalog.Delivery, attempt api.Attempt, answer reply) {
	d.Attempts = append(d.Attempts, attempt)
	d.Attempts = d.Attempts[max(0, len(d.Attempts)-keptAttempts):]
	switch {
	case answer.succeeded():
		d.State = api.DeliveryDelivered
	case answer.status == http.StatusGone || d.Failures >= len(backoff):
		d.State = api.DeliveryFailed
	default:
		wait := backoff[d.Failures]
		jitter := rand.N(wait / 10)
		d.NextAt = time.Now().Add(wait + jitter)
		d.Failures++
	}
}

// post sends a delivery to its webhook, and returns the reply. It follows no redirect.
func (h *Hooks) post(ctx context.Context, hook api.Webhook, d catalog.Delivery) (reply, error) {
	if err := h.checkLink(hook.URL); err != nil {
		return reply{}, err
	}
	req, err := signedRequest(ctx, hook, d)
	if err != nil {
		return reply{}, err
	}
	client := http.Client{
		Transport:     h.transport,
		Timeout:       attemptTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	return reply{status: resp.StatusCode, retryAfter: parseRetryAfter(resp.Header)}, nil
}

func signedRequest(ctx context.Context, hook api.Webhook, d catalog.Delivery) (*http.Request, error) {
	body, err := json.Marshal(api.WebhookPayload{Type: d.Event.Type, Timestamp: d.Event.Time, Data: d.Event})
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhook(hook.Secret)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(d.ID, now, body)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "ramet")
	req.Header.Set(standardwebhooks.HeaderWebhookID, d.ID)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return req, nil
}
