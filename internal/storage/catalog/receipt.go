package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Receipt is a row of receipts: what a call with an idempotency key did. It has
// one of Branches, Commit, Reply and Failure.
type Receipt struct {
	Key      string          `json:"-"`
	Digest   []byte          `json:"digest"`            // of the request
	Content  []byte          `json:"content,omitempty"` // a digest of what it uploaded
	Branches []string        `json:"branches,omitempty"`
	Commit   string          `json:"commit,omitempty"`
	Reply    json.RawMessage `json:"reply,omitempty"`
	Failure  *api.Error      `json:"failure,omitempty"` // of a call that may have run commands
}

// Receipt returns the one with a key.
func (o *Org) Receipt(ctx context.Context, key string) (Receipt, error) {
	return first(list(o.read(ctx), func(rows *sql.Rows) (r Receipt, err error) {
		var detail []byte
		if err = rows.Scan(&r.Key, &detail); err == nil {
			err = o.unbox("receipts/"+key, detail, &r)
		}
		return r, err
	}, `SELECT idempotency_key, detail FROM receipts WHERE org = $1 AND idempotency_key = $2`, o.ID, key))
}

// AddReceipt adds one by itself, or replaces it.
func (o *Org) AddReceipt(ctx context.Context, r *Receipt) error {
	return o.writeBeside(ctx, func(t tx) error { return o.putReceipt(t, r) })
}

func (o *Org) putReceipt(t tx, r *Receipt) error {
	if r == nil {
		return nil
	}
	return t.execOne(`INSERT INTO receipts (org, idempotency_key, created_at, detail) VALUES ($1, $2, $3, $4)
		ON CONFLICT (org, idempotency_key) DO UPDATE SET detail = excluded.detail`,
		o.ID, r.Key, time.Now().UnixNano(), o.box("receipts/"+r.Key, r))
}

// DeleteReceipt frees a key, if it was used.
func (o *Org) DeleteReceipt(ctx context.Context, key string) error {
	return o.writeBeside(ctx, func(t tx) error {
		_, err := t.exec(`DELETE FROM receipts WHERE org = $1 AND idempotency_key = $2`, o.ID, key)
		return err
	})
}

// Forget removes the receipts, and the deliveries that have ended, from before two times.
func (o *Org) Forget(ctx context.Context, receipts, deliveries time.Time) error {
	return o.writeBeside(ctx, func(t tx) error {
		if _, err := t.exec(`DELETE FROM receipts WHERE org = $1 AND created_at < $2`, o.ID, receipts.UnixNano()); err != nil {
			return err
		}
		_, err := t.exec(`DELETE FROM deliveries WHERE org = $1 AND state <> 'pending' AND created_at < $2`, o.ID, deliveries.UnixNano())
		return err
	})
}
