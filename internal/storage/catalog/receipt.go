package catalog

import (
	"context"
	"encoding/json"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Receipt is a row of receipts. It records what a call with an idempotency key did, so that a retry
// gets the same answer. Only one of Branches, Commit, Reply and Failure is set.
type Receipt struct {
	// Key is the idempotency key.
	Key string `json:"-"`
	// Digest identifies the call's request, and Content identifies what it uploaded, if anything.
	Digest  []byte `json:"digest"`
	Content []byte `json:"content,omitempty"`

	// Branches and Commit have the ids of what the call created.
	Branches []string        `json:"branches,omitempty"`
	Commit   string          `json:"commit,omitempty"`
	Reply    json.RawMessage `json:"reply,omitempty"`
	// Failure is the error of a call that may have run commands, and so must not be run again.
	Failure *api.Error `json:"failure,omitempty"`
}

func (r Receipt) purpose() string { return "receipts/" + r.Key }

// Receipt returns the receipt for an idempotency key, or fails with ErrNotFound.
func (o *Org) Receipt(ctx context.Context, key string) (Receipt, error) {
	const query = `SELECT detail FROM receipts WHERE org = $1 AND idempotency_key = $2`
	detail, err := queryOne(o.reader(ctx), scanValue[[]byte], query, o.ID, key)
	if err != nil {
		return Receipt{}, err
	}
	r := Receipt{Key: key}
	if err := o.openDetail(r.purpose(), detail, &r); err != nil {
		return Receipt{}, err
	}
	return r, nil
}

// AddReceipt adds or replaces a receipt, in a transaction of its own.
func (o *Org) AddReceipt(ctx context.Context, r *Receipt) error {
	return o.writeShared(ctx, func(q querier) error { return o.putReceipt(q, r) })
}

// putReceipt adds or replaces a receipt. It does nothing for nil.
func (o *Org) putReceipt(q querier, r *Receipt) error {
	if r == nil {
		return nil
	}
	return q.execOne(`INSERT INTO receipts (org, idempotency_key, created_at, detail) VALUES ($1, $2, $3, $4)
		ON CONFLICT (org, idempotency_key) DO UPDATE SET detail = excluded.detail`,
		o.ID, r.Key, time.Now().UnixNano(), o.sealDetail(r.purpose(), r))
}

// DeleteReceipt frees an idempotency key. It does nothing if the key has no receipt.
func (o *Org) DeleteReceipt(ctx context.Context, key string) error {
	return o.writeShared(ctx, func(q querier) error {
		_, err := q.exec(`DELETE FROM receipts WHERE org = $1 AND idempotency_key = $2`, o.ID, key)
		return err
	})
}

// DeleteOldRecords deletes the receipts that were created before receiptsBefore, and the webhook deliveries
// that were created before deliveriesBefore and are no longer pending.
func (o *Org) DeleteOldRecords(ctx context.Context, receiptsBefore, deliveriesBefore time.Time) error {
	return o.writeShared(ctx, func(q querier) error {
		_, err := q.exec(`DELETE FROM receipts WHERE org = $1 AND created_at < $2`, o.ID, receiptsBefore.UnixNano())
		if err != nil {
			return err
		}
		_, err = q.exec(`DELETE FROM deliveries WHERE org = $1 AND state <> 'pending' AND created_at < $2`,
			o.ID, deliveriesBefore.UnixNano())
		return err
	})
}
