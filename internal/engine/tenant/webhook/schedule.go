package webhook

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	// maxAttemptsAtOnce applies to each webhook separately, so that a slow one delays no other.
	// docs/reference/events.md states it.
	maxAttemptsAtOnce = 8
	// maxSleep is how long Run waits at most before it looks again, since the wall clock may jump.
	maxSleep = time.Minute
	// pauseAfterCatalogError holds back a delivery whose attempt could not be recorded. It is still
	// due, and would otherwise be sent again and again.
	pauseAfterCatalogError = time.Minute
)

// Poke tells Run that there may be a new delivery. It never blocks.
func (h *Hooks) Poke() {
	select {
	case h.wakeUp <- struct{}{}:
	default:
	}
}

// Run sends deliveries as they fall due, until ctx ends.
func (h *Hooks) Run(ctx context.Context) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	// underWay maps the id of each delivery that is being sent to the id of its webhook.
	underWay := map[string]string{}
	finished := make(chan string)
	start := func(hook api.Webhook, d catalog.Delivery) {
		attempts.Go(func() {
			h.attemptOrPause(ctx, hook, d)
			select {
			case finished <- d.ID:
			case <-ctx.Done():
			}
		})
	}
	for {
		sleep, err := h.startDue(ctx, underWay, start)
		if err != nil {
			h.log.Error("cannot read the webhooks' deliveries", "error", err)
		}
		select {
		case deliveryID := <-finished:
			delete(underWay, deliveryID)
		case <-h.wakeUp:
		case <-time.After(sleep):
		case <-ctx.Done():
			return
		}
	}
}

func (h *Hooks) attemptOrPause(ctx context.Context, hook api.Webhook, d catalog.Delivery) {
	err := h.attempt(ctx, hook, d)
	if err == nil || ctx.Err() != nil {
		return
	}
	h.log.Error("cannot record a delivery", "webhook", hook.ID, "error", err)
	select {
	case <-time.After(pauseAfterCatalogError):
	case <-ctx.Done():
	}
}

// startDue calls start for each delivery that is due and has room, and adds it to underWay.
// Even if it fails, it returns how long to sleep until the next delivery falls due.
func (h *Hooks) startDue(
	ctx context.Context, underWay map[string]string, start func(api.Webhook, catalog.Delivery),
) (sleep time.Duration, err error) {
	sleep = maxSleep
	hooks, err := h.catalog.Webhooks(ctx)
	if err != nil {
		return sleep, err
	}
	attemptsByHook := map[string]int{}
	for _, hookID := range underWay {
		attemptsByHook[hookID]++
	}
	var errs []error
	for _, hook := range hooks {
		if hook.Disabled {
			continue
		}
		// The deliveries that are under way are still pending, so read one more than can be.
		pending, err := h.catalog.PendingDeliveries(ctx, hook.ID, maxAttemptsAtOnce+1)
		errs = append(errs, err)
		for _, d := range pending {
			if untilDue := time.Until(dueAt(hook, d)); untilDue > 0 {
				sleep = min(sleep, untilDue)
				continue
			}
			if underWay[d.ID] == "" && attemptsByHook[hook.ID] < maxAttemptsAtOnce {
				underWay[d.ID] = hook.ID
				attemptsByHook[hook.ID]++
				start(hook, d)
			}
		}
	}
	return sleep, errors.Join(errs...)
}

// dueAt returns when a pending delivery may be tried, which is not before its webhook's pause ends.
func dueAt(hook api.Webhook, d catalog.Delivery) time.Time {
	if hook.PausedUntil.After(d.NextAt) {
		return hook.PausedUntil
	}
	return d.NextAt
}

// Send makes the attempt that a job stands for. A job queue calls it in place of Run.
// It does nothing if the delivery has ended, was removed, or is now due at another time.
func (h *Hooks) Send(ctx context.Context, job catalog.DeliveryRef) error {
	d, err := h.catalog.Delivery(ctx, job.Webhook, job.ID)
	if err != nil {
		return fault.IgnoreMissing(err)
	}
	if d.State != api.DeliveryPending || !d.NextAt.Equal(job.Due) {
		return nil
	}
	hooks, err := h.catalog.Webhooks(ctx)
	if err != nil {
		return err
	}
	hook, found := findByID(hooks, job.Webhook)
	if !found || hook.Disabled {
		return nil
	}
	if hook.PausedUntil.After(time.Now()) {
		return h.postpone(ctx, hook, job)
	}
	return h.attempt(ctx, hook, d)
}
