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
	"slices"
	"strconv"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// docs/events.md states these.
const (
	// Retention is how long the log keeps a delivery that has ended.
	Retention = 7 * 24 * time.Hour

	atOnce       = 8 // for each webhook, so that a slow one delays no other
	attemptLimit = 15 * time.Second
	keptAttempts = 16
)

// backoff is the wait after each failure. One more ends the delivery.
var backoff = []time.Duration{
	time.Second, 5 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute, 30 * time.Minute,
	time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, 24 * time.Hour,
}

// Poke tells Run that there may be a new delivery.
func (h *Hooks) Poke() {
	select {
	case h.work <- struct{}{}:
	default:
	}
}

// Run sends deliveries as they fall due, until ctx ends.
func (h *Hooks) Run(ctx context.Context) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	busy, finished := map[string]string{}, make(chan string) // by delivery, its webhook
	for {
		wait, err := h.eachDue(ctx, busy, func(hook api.Webhook, d catalog.Delivery) {
			attempts.Go(func() {
				if err := h.deliver(ctx, hook, d); err != nil && ctx.Err() == nil {
					h.log.Error("cannot record a delivery", "webhook", hook.ID, "error", err)
					select { // it is still due, and would be sent again and again
					case <-time.After(time.Minute):
					case <-ctx.Done():
					}
				}
				select {
				case finished <- d.ID:
				case <-ctx.Done():
				}
			})
		})
		if err != nil {
			h.log.Error("cannot read the webhooks' deliveries", "error", err)
		}
		select {
		case id := <-finished:
			delete(busy, id)
		case <-h.work:
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}

// eachDue adds what can start to busy, and returns how long nothing more falls due.
func (h *Hooks) eachDue(ctx context.Context, busy map[string]string, start func(api.Webhook, catalog.Delivery)) (wait time.Duration, err error) {
	wait = time.Minute // the wall clock may jump
	running := map[string]int{}
	for _, hook := range busy {
		running[hook]++
	}
	hooks, err := h.rows.Webhooks(ctx)
	for _, hook := range hooks {
		pending, failure := h.rows.PendingDeliveries(ctx, hook.ID, atOnce+1)
		err = errors.Join(err, failure)
		for _, d := range pending {
			if left := time.Until(d.NextAt); left > 0 {
				wait = min(wait, left)
			} else if busy[d.ID] == "" && running[hook.ID] < atOnce {
				busy[d.ID] = hook.ID
				running[hook.ID]++
				start(hook, d)
			}
		}
	}
	return wait, err
}

// Send is for a job queue, in the place of Run. It makes the attempt that is due at a time, unless that has changed.
func (h *Hooks) Send(ctx context.Context, job catalog.DeliveryRef) error {
	d, err := h.rows.Delivery(ctx, job.Webhook, job.ID)
	if errors.Is(err, catalog.ErrNotFound) {
		return nil
	} else if err != nil || d.State != api.DeliveryPending || !d.NextAt.Equal(job.Due) {
		return err
	}
	hooks, err := h.rows.Webhooks(ctx)
	if i := slices.IndexFunc(hooks, func(hook api.Webhook) bool { return hook.ID == job.Webhook }); i >= 0 {
		return h.deliver(ctx, hooks[i], d)
	}
	return err
}

// deliver makes one attempt, and records it.
func (h *Hooks) deliver(ctx context.Context, hook api.Webhook, d catalog.Delivery) error {
	attempt := api.Attempt{Time: time.Now().UTC()}
	status, err := h.post(ctx, hook, d)
	if ctx.Err() != nil {
		return context.Cause(ctx) // the next daemon tries it
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if attempt.Status, attempt.DurationMS = status, float64(time.Since(attempt.Time).Microseconds())/1000; err != nil {
		attempt.Error = fmt.Sprintf("%.300s", err)
	}
	d, err = h.rows.ChangeDelivery(ctx, hook.ID, d.ID, func(d *catalog.Delivery) {
		switch d.Attempts = append(d.Attempts[max(0, len(d.Attempts)+1-keptAttempts):], attempt); {
		case status/100 == 2:
			d.State = api.DeliveryDelivered
		case status == http.StatusGone || d.Failures >= len(backoff):
			d.State = api.DeliveryFailed
		default:
			pause := backoff[d.Failures]
			d.NextAt, d.Failures = time.Now().Add(pause+rand.N(pause/10)), d.Failures+1
		}
	})
	if err == nil {
		h.attempted(d.State)
	} else if !errors.Is(err, catalog.ErrNotFound) {
		return err
	}
	return nil
}

func (h *Hooks) post(ctx context.Context, hook api.Webhook, d catalog.Delivery) (status int, err error) {
	body, _ := json.Marshal(api.WebhookPayload{Type: d.Event.Type, Timestamp: d.Event.Time, Data: d.Event}) // its fields all can be
	signer, err := standardwebhooks.NewWebhook(hook.Secret)
	if err != nil {
		return 0, err
	}
	now := time.Now()
	signature, err := signer.Sign(d.ID, now, body)
	if err != nil {
		return 0, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "ramet")
	req.Header.Set(standardwebhooks.HeaderWebhookID, d.ID)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	client := http.Client{Transport: h.transport, Timeout: attemptLimit, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	return resp.StatusCode, nil
}
