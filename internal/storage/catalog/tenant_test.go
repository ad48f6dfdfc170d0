package catalog

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
)

func keysEventsAndDeliveries(w testOrg) {
	s, other := newSample(), openTestOrg(w.t, w.open, "two")
	s.write(w)
	at := s.branch.CreatedAt
	key := APIKey{api.Key{ID: KeyID.For(w.Org, "once"), Org: w.ID, Name: "ci", Access: api.AccessReadOnly, CreatedAt: at}, []byte{1}}
	hook := api.Webhook{ID: "hook", URL: "https://a.test", Secret: secret, CreatedAt: at}
	receipt := Receipt{Key: "once", Digest: []byte{2}, Commit: s.commit.ID}
	events := []api.Event{{Branch: s.branch.ID, Seq: 1, Time: at}, {Branch: s.branch.ID, Seq: 2, Time: at.Add(time.Second)}}
	must(w.t, errors.Join(w.PutAPIKey(w.ctx, key), w.AddWebhook(w.ctx, hook)))

	w.wantError(ErrNotFound, w.Apply(w.ctx, Update{Branch: Branch{ID: "missing"}, Events: events, Receipt: &receipt}))
	w.got(w.PendingDeliveries(w.ctx, hook.ID, 9)).hasIDs("")
	w.got(w.Receipt(w.ctx, receipt.Key)).isMissing()

	must(w.t, w.Apply(w.ctx, Update{Branch: s.branch, Events: events, Receipt: &receipt}))
	key.Digest = []byte{3}
	must(w.t, w.PutAPIKey(w.ctx, key))
	w.got(w.APIKeys(w.ctx)).is([]APIKey{key})
	w.got(w.Webhooks(w.ctx)).is([]api.Webhook{hook})
	w.got(w.Receipt(w.ctx, receipt.Key)).is(receipt)
	w.got(w.Events(w.ctx, s.branch.ID, 1, 9)).is(events[1:])
	w.got(w.NewestInSandbox(w.ctx, s.branch.Sandbox)).is(s.branch)
	pending, err := w.PendingDeliveries(w.ctx, hook.ID, 9)
	must(w.t, err)
	older, newer := pending[0].ID, pending[1].ID
	_, err = w.ChangeDelivery(w.ctx, hook.ID, older, func(d *Delivery) { d.State = api.DeliveryFailed })
	must(w.t, err)
	w.got(w.Deliveries(w.ctx, hook.ID, "", "", 9)).hasIDs(newer + " " + older)
	w.got(w.Deliveries(w.ctx, hook.ID, "", newer, 9)).hasIDs(older)
	w.got(w.Deliveries(w.ctx, hook.ID, api.DeliveryPending, "", 9)).hasIDs(newer)

	w.got(other.Receipt(w.ctx, receipt.Key)).isMissing()
	w.got(other.NewestInSandbox(w.ctx, s.branch.Sandbox)).isMissing()
	w.got(other.Events(w.ctx, s.branch.ID, 0, 9)).hasIDs("")
	w.got(other.Deliveries(w.ctx, hook.ID, "", "", 9)).hasIDs("")
	w.wantError(ErrNotFound, other.PutAPIKey(w.ctx, key))
	w.wantError(ErrNotFound, other.DeleteAPIKey(w.ctx, key.ID))
	w.wantError(ErrNotFound, other.DeleteWebhook(w.ctx, hook.ID))

	later := time.Now().Add(time.Hour)
	must(w.t, w.DeleteOldRecords(w.ctx, later, later))
	w.got(w.Receipt(w.ctx, receipt.Key)).isMissing()
	w.got(w.Deliveries(w.ctx, hook.ID, "", "", 9)).hasIDs(newer)
	must(w.t, errors.Join(w.AddReceipt(w.ctx, &receipt), w.DeleteReceipt(w.ctx, receipt.Key), w.AddReceipt(w.ctx, &receipt), w.Delete(w.ctx)))
	orgs, err := w.Orgs(w.ctx)
	w.got(len(orgs), err).is(1)
}

func aWebhookIsPausedAndDisabled(w testOrg) {
	s, other := newSample(), openTestOrg(w.t, w.open, "two")
	s.write(w)
	at := s.branch.CreatedAt
	hook := api.Webhook{ID: "hook", URL: "https://a.test", Secret: secret, CreatedAt: at}
	emit := func(seq uint64, at time.Time) {
		must(w.t, w.Apply(w.ctx, Update{Branch: s.branch, Events: []api.Event{{Branch: s.branch.ID, Seq: seq, Time: at}}}))
	}
	count := func(state api.DeliveryState) (int, error) {
		all, err := w.Deliveries(w.ctx, hook.ID, state, "", 9)
		return len(all), err
	}
	must(w.t, w.AddWebhook(w.ctx, hook))
	emit(1, at.Add(-time.Hour))
	emit(2, at)

	paused := hook
	paused.PausedUntil = at.Add(time.Hour)
	must(w.t, w.PauseWebhook(w.ctx, hook.ID, paused.PausedUntil, at))
	// A shorter pause does not cut a longer one short.
	must(w.t, w.PauseWebhook(w.ctx, hook.ID, at.Add(time.Minute), at))
	w.got(w.Webhooks(w.ctx)).is([]api.Webhook{paused})
	w.got(count(api.DeliveryPending)).is(1)

	var queued []DeliveryRef
	w.Queue = func(_ context.Context, _ *sql.Tx, d DeliveryRef) error {
		queued = append(queued, d)
		return nil
	}
	now := at.Add(time.Second)
	w.got(w.EnableWebhook(w.ctx, hook.ID, now)).is(hook)
	pending, err := w.PendingDeliveries(w.ctx, hook.ID, 9)
	w.got(pending[0].NextAt.Equal(now), err).is(true)
	w.got(queued, nil).is([]DeliveryRef{{Org: w.ID, Webhook: hook.ID, ID: pending[0].ID, Due: now}})

	w.wantError(ErrNotFound, other.DisableWebhook(w.ctx, hook.ID, "gone", now))
	must(w.t, w.DisableWebhook(w.ctx, hook.ID, "gone", now))
	emit(3, now)
	w.got(count("")).is(2)
	w.got(count(api.DeliveryFailed)).is(2)
}
