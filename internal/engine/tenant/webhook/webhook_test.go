package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeReceivers answers each request with its host's name as the status. If that name is not a
// number, it never answers.
type fakeReceivers struct{}

func (fakeReceivers) RoundTrip(r *http.Request) (*http.Response, error) {
	resp := &http.Response{Body: http.NoBody, Header: http.Header{"Location": {"http://200"}}}
	if _, err := fmt.Sscan(r.Host, &resp.StatusCode); err != nil {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return resp, nil
}

// withRunningHooks runs a test on a fake clock. emit records an event, and waits until the hooks are idle.
func withRunningHooks(t *testing.T, test func(t *testing.T, h *Hooks, emit func(api.EventType))) {
	path := filepath.Join(t.TempDir(), "catalog.db")
	synctest.Test(t, func(t *testing.T) {
		c, err := catalog.OpenSQLite(t.Context(), path, seal.NewKey())
		must(t, err)
		defer c.Close()
		rows, err := c.Org(t.Context(), "org")
		b := catalog.Branch{ID: "b"}
		must(t, errors.Join(err, rows.AddBranches(t.Context(), nil, b)))
		h := New(rows, fakeReceivers{}, slog.New(slog.DiscardHandler), func(api.DeliveryState) {})
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() { h.Run(ctx) })
		test(t, h, func(kind api.EventType) {
			time.Sleep(time.Millisecond)
			b.LastEvent++
			event := api.Event{Branch: b.ID, Seq: b.LastEvent, Type: kind, Time: time.Now()}
			must(t, rows.Apply(ctx, catalog.Update{Branch: b, Events: []api.Event{event}}))
			h.Poke()
			synctest.Wait()
		})
	})
}

// addWebhook returns a function that reads the new webhook's whole log, in small pages.
func addWebhook(t *testing.T, h *Hooks, url string, events ...api.EventType) (log func(api.DeliveryState) []api.Delivery) {
	hook, err := h.Add(t.Context(), api.WebhookRequest{URL: url, Events: events}, "")
	must(t, err)
	return func(state api.DeliveryState) (all []api.Delivery) {
		var page api.DeliveryPage
		for {
			page, err = h.Deliveries(t.Context(), hook.ID, state, page.Next, 3)
			must(t, err)
			all = append(all, page.Items...)
			if page.Next == "" {
				return all
			}
		}
	}
}

func TestFailuresBackOffAndEnd(t *testing.T) {
	withRunningHooks(t, func(t *testing.T, h *Hooks, emit func(api.EventType)) {
		redirecting := addWebhook(t, h, "http://307")
		gone := addWebhook(t, h, "http://410")
		emit(api.EventCommit)
		time.Sleep(60 * time.Hour)
		d := redirecting(api.DeliveryFailed)[0]
		for i, pause := range backoff {
			if got := d.Attempts[i+1].Time.Sub(d.Attempts[i].Time); got < pause || got > pause*11/10 {
				t.Errorf("pause %d is %v", i, got)
			}
		}
		if got := gone(api.DeliveryFailed)[0].Attempts; len(got) != 1 || len(d.Attempts) != len(backoff)+1 {
			t.Errorf("the attempts are %v and %v", got, d.Attempts)
		}
		_, err := h.Retry(t.Context(), d.Webhook, d.ID)
		must(t, errors.Join(err, h.catalog.DeleteOldRecords(t.Context(), time.Now(), time.Now())))
		synctest.Wait()
		if len(redirecting(api.DeliveryPending)[0].Attempts) != len(d.Attempts)+1 || len(gone("")) != 0 {
			t.Error("the retry should be tried at once, and the other forgotten")
		}
	})
}

func TestAReceiverThatHangsDelaysNoOther(t *testing.T) {
	withRunningHooks(t, func(t *testing.T, h *Hooks, emit func(api.EventType)) {
		hanging := addWebhook(t, h, "http://never")
		quick := addWebhook(t, h, "http://204")
		forks := addWebhook(t, h, "http://200", api.EventForked)
		const events = 3 * maxAttemptsAtOnce
		for range events {
			emit(api.EventCommit)
		}
		delivered := quick(api.DeliveryDelivered)
		if len(delivered) != events || delivered[0].Event.Seq != events || len(forks("")) != 0 {
			t.Errorf("delivered %+v", delivered)
		}
		time.Sleep(attemptTimeout)
		synctest.Wait()
		tried := 0
		for _, d := range hanging(api.DeliveryPending) {
			tried += len(d.Attempts)
		}
		if tried != maxAttemptsAtOnce {
			t.Errorf("%d were tried at once", tried)
		}
	})
}

func TestBadWebhooksAreRefused(t *testing.T) {
	withRunningHooks(t, func(t *testing.T, h *Hooks, _ func(api.EventType)) {
		refused := func(req api.WebhookRequest) {
			if _, err := h.Add(t.Context(), req, ""); api.CodeOf(err) != api.CodeInvalidRequest {
				t.Errorf("%+v: %v", req, err)
			}
		}
		for _, url := range []string{"", "a.test", "file:///etc/passwd", "http://", "http://a b"} {
			refused(api.WebhookRequest{URL: url})
		}
		refused(api.WebhookRequest{URL: "http://200", Events: []api.EventType{"commit"}})
		for range maxWebhooks {
			addWebhook(t, h, " http://200\r\n")
		}
		refused(api.WebhookRequest{URL: "http://200"})
	})
}
