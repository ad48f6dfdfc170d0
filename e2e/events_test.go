package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestWebhooksOutliveACrashAndObeyTheRules(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	var hook atomic.Pointer[api.Webhook]
	var up atomic.Bool
	var tries atomic.Int64
	var got sync.Map // events, by their delivery's id
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tries.Add(1)
		body, _ := io.ReadAll(r.Body)
		verifier, _ := standardwebhooks.NewWebhook(hook.Load().Secret)
		var payload api.WebhookPayload
		if err := verifier.Verify(body, r.Header); err != nil || json.Unmarshal(body, &payload) != nil {
			t.Errorf("%v: %s", err, body)
		}
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		got.Store(r.Header.Get("webhook-id"), payload.Data)
	}))
	defer receiver.Close()
	hook.Store(new(asJSON[api.Webhook](h, "webhook", "add", receiver.URL)))
	log := func(args ...string) []api.Delivery {
		return asJSON[[]api.Delivery](h, "webhook", append([]string{"log", hook.Load().ID}, args...)...)
	}

	b := h.ok("spawn")
	eventually(t, "a refusal is logged", func() bool {
		return strings.Contains(h.ok("webhook", "log", hook.Load().ID), "the host is closed")
	})
	equal(t, "requests", tries.Load(), 0)
	h.ok("network", "--org", "--allow", receiver.Listener.Addr().String())
	h.sh(b, "true")
	fork := h.ok("fork", b)
	h.ok("release", fork)
	eventually(t, "it is tried", func() bool { return tries.Load() > 0 })
	h.crash()
	up.Store(true)
	eventually(t, "one comes by itself", func() bool { return len(log("--state", "delivered")) > 0 })
	// A retry spares the test the backoff of the other deliveries.
	for _, d := range log("--state", "pending") {
		h.ok("webhook", "retry", d.Webhook, d.ID)
	}
	eventually(t, "all have come", func() bool { return len(log("--state", "pending")) == 0 })

	var events []string
	for _, e := range got.Range {
		e := e.(api.Event)
		line := fmt.Sprint(e.Branch, " ", e.Seq, " ", e.Type, " ", e.State, " ", e.Kind, e.Reason)
		events = append(events, strings.NewReplacer(b, "b", fork, "fork").Replace(strings.TrimSpace(line)))
	}
	slices.Sort(events)
	equal(t, "events", strings.Join(events, "\n"), `b 1 branch.spawned running
b 2 commit.created running spawn
b 3 commit.created running exec
b 4 branch.state_changed hibernated the daemon ended while the machine ran
fork 1 branch.forked running
fork 2 branch.state_changed released`)
	equal(t, "lines of ramet events", strings.Count(h.ok("events", b, fork), "\n")+1, 6)
}

func TestAReceiverPausesAndDisablesItsWebhook(t *testing.T) {
	h := newFakeHost(t)
	b := h.ok("spawn")
	receiver := httptest.NewUnstartedServer(nil)
	defer receiver.Close()
	h.ok("network", "--org", "--allow", receiver.Listener.Addr().String())
	obeysBackPressure(h, h, receiver, func() { h.ok("commit", b) })
}

// obeysBackPressure starts a receiver that pauses a webhook, disables it and at last accepts a delivery.
// It adds the webhook through h, and manages it through other. emit must cause one commit.
func obeysBackPressure(h, other *host, receiver *httptest.Server, emit func()) {
	var status, requests atomic.Int64
	status.Store(http.StatusTooManyRequests)
	receiver.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(int(status.Load()))
	})
	receiver.Start()
	id := asJSON[api.Webhook](h, "webhook", "add", receiver.URL, "--event", "commit.created").ID
	log := func(state string) []api.Delivery {
		return asJSON[[]api.Delivery](other, "webhook", "log", id, "--state", state)
	}
	awaitState := func(state string) {
		eventually(h.T, state, func() bool { return strings.Contains(other.ok("webhook", "ls"), state) })
	}

	emit()
	awaitState("paused until")
	emit()
	equal(h, "pending deliveries", len(log("pending")), 2)
	equal(h, "requests", requests.Load(), 1)

	status.Store(http.StatusGone)
	other.ok("webhook", "enable", id)
	awaitState("the receiver answered 410 Gone")
	emit()
	failed := log("failed")
	equal(h, "failed and pending deliveries", fmt.Sprint(len(failed), len(log("pending"))), "2 0")
	other.refused(api.CodeInvalidRequest, "is disabled", "webhook", "retry", id, failed[0].ID)

	status.Store(http.StatusOK)
	other.ok("webhook", "enable", id)
	emit()
	eventually(h.T, "a new event is delivered", func() bool { return len(log("delivered")) > 0 })
	h.ok("webhook", "rm", id)
}

func TestASocketThatIsNotReadDelaysNobody(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	branches := append([]string{h.ok("spawn", "--name", "first")}, h.ok("fork", "first"))
	// This is more than a socket's buffers hold.
	const size = 2 << 20
	watch := func(copies int) (*ramet.Watcher, map[string]string) {
		w := h.client.Watch(t.Context())
		subscriptions := map[string]string{}
		t.Cleanup(w.Close)
		for _, b := range slices.Repeat(branches, copies) {
			subscriptions[w.Subscribe(b, ramet.WatchOptions{})] = b
		}
		// The first Next makes the connection.
		_, err := w.Next()
		check(t, err)
		return w, subscriptions
	}
	// drain reads until each subscription has had its command's commit.
	drain := func(w *ramet.Watcher, subscriptions map[string]string) {
		for printed, seq := map[string]int{}, map[string]uint64{}; len(subscriptions) > 0; {
			n, err := w.Next()
			check(t, err)
			id := n.Subscription
			if n.Frame != nil {
				seq[id]++
				printed[id] += len(n.Frame.Data)
				equal(t, "the next frame", fmt.Sprint(n.Branch, n.Frame.Seq), fmt.Sprint(subscriptions[id], seq[id]))
			} else if n.Event.Kind == api.KindExec {
				equal(t, "output before its commit", printed[id], size)
				delete(subscriptions, id)
			}
		}
	}
	slow, slowOnes := watch(1)
	// Nobody ever reads this watcher.
	watch(scaled(100, 4000))
	quick, quickOnes := watch(1)
	for _, b := range branches {
		h.sh(b, fmt.Sprint("head -c ", size, " /dev/zero"))
	}
	drain(quick, quickOnes)
	drain(slow, slowOnes)
}
