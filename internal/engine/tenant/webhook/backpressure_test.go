package webhook

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// endpoint is one webhook on a fake clock, with its receiver and the daemon that sends to it.
type endpoint struct {
	*testing.T
	path    string
	inFleet bool
	id      string
	branch  catalog.Branch

	// hooks and stop belong to the daemon that runs now.
	hooks *Hooks
	stop  func()

	mu       sync.Mutex // guards the rest
	reply    http.Response
	requests int
	jobs     []catalog.DeliveryRef
}

// onOneHostAndInAFleet runs a test with Run, and again with a job queue that calls Send.
func onOneHostAndInAFleet(t *testing.T, test func(e *endpoint)) {
	for name, inFleet := range map[string]bool{"one host": false, "fleet": true} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "catalog.db")
			synctest.Test(t, func(t *testing.T) {
				e := &endpoint{T: t, path: path, inFleet: inFleet, branch: catalog.Branch{ID: "b"}}
				e.start()
				defer func() { e.stop() }()
				hook, err := e.hooks.Add(t.Context(), api.WebhookRequest{URL: "http://receiver.test"}, "")
				must(t, errors.Join(err, e.hooks.catalog.AddBranches(t.Context(), nil, e.branch)))
				e.id = hook.ID
				test(e)
			})
		})
	}
}

func (e *endpoint) start() {
	c, err := catalog.OpenSQLite(e.Context(), e.path, seal.Key{})
	must(e.T, err)
	rows, err := c.Org(e.Context(), "org")
	must(e.T, err)
	hooks := New(rows, e, slog.New(slog.DiscardHandler), func(api.DeliveryState) {})
	ctx, cancel := context.WithCancel(e.Context())
	var running sync.WaitGroup
	if e.inFleet {
		queued := make(chan struct{}, 1)
		c.Queue = func(_ context.Context, _ *sql.Tx, job catalog.DeliveryRef) error {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.jobs = append(e.jobs, job)
			select {
			case queued <- struct{}{}:
			default:
			}
			return nil
		}
		running.Go(func() { e.workOnJobs(ctx, hooks, queued) })
	} else {
		running.Go(func() { hooks.Run(ctx) })
	}
	e.hooks = hooks
	e.stop = func() {
		cancel()
		running.Wait()
		must(e.T, c.Close())
	}
}

// workOnJobs stands in for a fleet's job queue.
func (e *endpoint) workOnJobs(ctx context.Context, hooks *Hooks, queued <-chan struct{}) {
	for {
		due, sleep := e.takeDueJobs()
		for _, job := range due {
			if err := hooks.Send(ctx, job); err != nil {
				e.Errorf("a job failed: %v", err)
			}
		}
		select {
		case <-queued:
		case <-time.After(sleep):
		case <-ctx.Done():
			return
		}
	}
}

func (e *endpoint) takeDueJobs() (due []catalog.DeliveryRef, untilNext time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	untilNext = time.Hour
	var later []catalog.DeliveryRef
	for _, job := range e.jobs {
		// A fake clock stands still during a transaction, so the microsecond lets the job's own end first.
		if wait := time.Until(job.Due) + time.Microsecond; wait > 0 {
			untilNext = min(untilNext, wait)
			later = append(later, job)
		} else {
			due = append(due, job)
		}
	}
	e.jobs = later
	return due, untilNext
}

func (e *endpoint) restart() {
	e.stop()
	e.start()
}

func (e *endpoint) RoundTrip(*http.Request) (*http.Response, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requests++
	return new(e.reply), nil
}

// answer sets the receiver's reply. headers has names and values in turn.
func (e *endpoint) answer(status int, headers ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reply = http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
	for i := 0; i < len(headers); i += 2 {
		e.reply.Header.Set(headers[i], headers[i+1])
	}
}

// emit records an event, and gives the daemon a millisecond to send it.
func (e *endpoint) emit() {
	e.branch.LastEvent++
	event := api.Event{Branch: e.branch.ID, Seq: e.branch.LastEvent, Type: api.EventCommit, Time: time.Now()}
	must(e.T, e.hooks.catalog.Apply(e.Context(), catalog.Update{Branch: e.branch, Events: []api.Event{event}}))
	e.hooks.Poke()
	time.Sleep(time.Millisecond)
}

// wantRequestsAfter waits, and then checks how many requests the receiver has had in all.
func (e *endpoint) wantRequestsAfter(wait time.Duration, want int) {
	e.Helper()
	time.Sleep(wait)
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.requests != want {
		e.Fatalf("the receiver has had %d requests, want %d", e.requests, want)
	}
}

func (e *endpoint) show() api.Webhook {
	all, err := e.hooks.List(e.Context())
	must(e.T, err)
	return all[0]
}

func (e *endpoint) wantLog(state api.DeliveryState, want int) []api.Delivery {
	e.Helper()
	page, err := e.hooks.Deliveries(e.Context(), e.id, state, "", 100)
	must(e.T, err)
	if len(page.Items) != want {
		e.Fatalf("%d deliveries are %q, want %d: %+v", len(page.Items), state, want, page.Items)
	}
	return page.Items
}

func TestA410DisablesTheWebhookUntilItIsEnabled(t *testing.T) {
	onOneHostAndInAFleet(t, func(e *endpoint) {
		e.answer(http.StatusInternalServerError)
		e.emit()
		e.answer(http.StatusGone)
		e.emit()
		e.restart()
		e.answer(http.StatusOK)
		e.emit()
		e.wantRequestsAfter(time.Hour, 2)
		if hook := e.show(); !hook.Disabled || !strings.Contains(hook.DisabledReason, "410") || hook.DisabledAt.IsZero() {
			e.Errorf("the webhook is %+v", hook)
		}
		e.wantLog("", 2)
		failed := e.wantLog(api.DeliveryFailed, 2)
		if _, err := e.hooks.Retry(e.Context(), e.id, failed[0].ID); api.CodeOf(err) != api.CodeInvalidRequest {
			e.Errorf("a retry gave %v", err)
		}

		hook, err := e.hooks.Enable(e.Context(), e.id)
		if err != nil || hook.Disabled || hook.DisabledReason != "" || !hook.DisabledAt.IsZero() || hook.Secret != "" {
			e.Errorf("got %+v, %v", hook, err)
		}
		e.emit()
		_, err = e.hooks.Retry(e.Context(), e.id, failed[0].ID)
		must(e.T, err)
		e.wantRequestsAfter(time.Hour, 4)
		e.wantLog(api.DeliveryDelivered, 2)
	})
}

func TestRetryAfterHoldsBackEveryDelivery(t *testing.T) {
	// A fake clock starts at midnight on 1 January 2000.
	for name, c := range map[string]struct {
		headers []string
		pause   time.Duration
	}{
		"seconds":        {[]string{"Retry-After", "120"}, 2 * time.Minute},
		"a date":         {[]string{"Retry-After", "Sat, 01 Jan 2000 01:00:00 GMT"}, time.Hour},
		"a slow clock":   {[]string{"Retry-After", "Fri, 01 Jan 1999 01:00:00 GMT", "Date", "Fri, 01 Jan 1999 00:00:00 GMT"}, time.Hour},
		"too long":       {[]string{"Retry-After", "99999999999999999999999"}, 24 * time.Hour},
		"a distant date": {[]string{"Retry-After", "Fri, 31 Dec 9999 23:59:59 GMT"}, 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			onOneHostAndInAFleet(t, func(e *endpoint) {
				e.answer(http.StatusServiceUnavailable, c.headers...)
				e.emit()
				e.restart()
				e.answer(http.StatusOK)
				e.emit()
				e.wantRequestsAfter(c.pause-time.Second, 1)
				until := e.show().PausedUntil
				for _, d := range e.wantLog(api.DeliveryPending, 2) {
					if until.Before(time.Now()) || d.NextAt.Before(until) {
						e.Errorf("the pause ends at %v, and a delivery is due at %v", until, d.NextAt)
					}
				}
				e.wantRequestsAfter(2*time.Second, 3)
				if until := e.show().PausedUntil; !until.IsZero() {
					e.Errorf("a pause that has ended shows as %v", until)
				}
			})
		})
	}
}

func TestOnlyAnOverloadedReceiverIsThrottled(t *testing.T) {
	for _, c := range []struct {
		status     int
		retryAfter string
		throttled  bool
	}{
		{429, "", true},
		{502, "", true},
		{504, "", true},
		{429, "soon", true},
		{429, "0", true},
		{500, "", false},
		{503, "-5", false},
		{503, "Fri, 01 Jan 1999 01:00:00 GMT", false},
		{200, "60", false},
	} {
		onOneHostAndInAFleet(t, func(e *endpoint) {
			e.Logf("%+v", c)
			e.answer(c.status, "Retry-After", c.retryAfter)
			e.emit()
			e.answer(http.StatusOK)
			e.emit()
			if c.throttled {
				e.wantRequestsAfter(900*time.Millisecond, 1)
			} else {
				e.wantRequestsAfter(0, 2)
			}
			time.Sleep(2 * time.Second)
			e.wantLog(api.DeliveryDelivered, 2)
		})
	}
}

func TestOneDeliveryThatKeepsFailingPausesTheOthersOnlyBriefly(t *testing.T) {
	onOneHostAndInAFleet(t, func(e *endpoint) {
		e.answer(http.StatusGatewayTimeout)
		e.emit()
		e.wantRequestsAfter(time.Hour, 7)
		e.answer(http.StatusOK)
		e.emit()
		e.wantRequestsAfter(0, 8)
	})
}

func TestEnablingEndsAPause(t *testing.T) {
	onOneHostAndInAFleet(t, func(e *endpoint) {
		e.answer(http.StatusTooManyRequests, "Retry-After", "3600")
		e.emit()
		e.emit()
		e.answer(http.StatusOK)
		e.wantRequestsAfter(time.Minute, 1)
		_, err := e.hooks.Enable(e.Context(), e.id)
		must(e.T, err)
		e.wantRequestsAfter(time.Millisecond, 3)
		e.wantRequestsAfter(2*time.Hour, 3)
	})
}

func TestEndlessPausesKeepNoDeliveryForEver(t *testing.T) {
	onOneHostAndInAFleet(t, func(e *endpoint) {
		e.answer(http.StatusTooManyRequests, "Retry-After", "86400")
		for range 3 {
			e.emit()
		}
		time.Sleep(Retention + 25*time.Hour)
		e.wantLog(api.DeliveryFailed, 3)
	})
}
