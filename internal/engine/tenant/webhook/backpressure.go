package webhook

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// docs/reference/events.md states these limits.
const (
	// maxRetryAfter is the longest pause that a receiver can ask for.
	maxRetryAfter = 24 * time.Hour
	// maxThrottle is the longest pause for an overloaded receiver that asks for none. It is short,
	// because one event that the receiver cannot handle must not hold up all the others.
	maxThrottle = time.Minute
	// maxSpread is how long after a pause a fleet may send a delivery that waited for its end.
	maxSpread = 10 * time.Minute
)

// reply is what matters of a receiver's answer. It is zero if there was no answer.
type reply struct {
	status int
	// retryAfter is zero unless the receiver asked for a pause.
	retryAfter time.Duration
}

func (r reply) succeeded() bool {
	return r.status >= http.StatusOK && r.status < http.StatusMultipleChoices
}

// pause returns how long all of the webhook's deliveries must wait, or zero. failures is how often
// the delivery that got this reply had failed before.
func (r reply) pause(failures int) time.Duration {
	switch {
	case r.succeeded():
		return 0
	case r.retryAfter > 0:
		return r.retryAfter
	case r.status == http.StatusTooManyRequests, r.status == http.StatusBadGateway, r.status == http.StatusGatewayTimeout:
		return min(backoff[min(failures, len(backoff)-1)], maxThrottle)
	}
	return 0
}

// parseRetryAfter returns the wait that a reply's Retry-After asks for, as seconds or as a date, up to
// maxRetryAfter. It returns zero if the header is missing, malformed or in the past.
func parseRetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	// For a number that is too large, ParseUint returns the largest that fits.
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is by the receiver's clock, which may differ from this host's.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(date.Sub(now), 0), maxRetryAfter)
}

// applyBackPressure disables or pauses the webhook of a delivery, if the reply to it calls for that.
func (h *Hooks) applyBackPressure(ctx context.Context, d catalog.Delivery, r reply) error {
	now := time.Now().UTC()
	if r.status == http.StatusGone {
		h.log.Warn("a webhook is disabled, because its receiver answered 410 Gone", "webhook", d.Webhook)
		return h.catalog.DisableWebhook(ctx, d.Webhook, "the receiver answered 410 Gone", now)
	}
	if pause := r.pause(d.Failures); pause > 0 {
		// A delivery uses up no attempts while it waits, so only its age can end it under endless pauses.
		return h.catalog.PauseWebhook(ctx, d.Webhook, now.Add(pause), now.Add(-Retention))
	}
	return nil
}

// postpone replaces the job of a paused webhook's delivery by one after the pause. Older deliveries
// are spread more widely, so that a backlog neither arrives at once nor is queued again at every pause.
func (h *Hooks) postpone(ctx context.Context, hook api.Webhook, job catalog.DeliveryRef) error {
	_, err := h.catalog.ChangeDelivery(ctx, hook.ID, job.ID, func(d *catalog.Delivery) {
		if d.NextAt.Equal(job.Due) {
			spread := min(time.Since(d.Event.Time)/10, maxSpread)
			d.NextAt = hook.PausedUntil.Add(rand.N(max(spread, time.Millisecond)))
		}
	})
	return fault.IgnoreMissing(err)
}

// Enable turns a disabled webhook on again, ends any pause, and makes the pending deliveries due now.
func (h *Hooks) Enable(ctx context.Context, id string) (api.Webhook, error) {
	if _, err := h.find(ctx, id); err != nil {
		return api.Webhook{}, err
	}
	hook, err := h.catalog.EnableWebhook(ctx, id, time.Now().UTC())
	if err != nil {
		return api.Webhook{}, fault.OrMissing(err, errNoWebhook(id))
	}
	h.Poke()
	return describeWebhook(hook), nil
}
