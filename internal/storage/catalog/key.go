package catalog

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/ramet-vm/ramet/api"
)

// APIKey is a row of api_keys. The key's Secret is not stored.
type APIKey struct {
	api.Key
	// Digest is the SHA-256 of the secret.
	Digest []byte
}

// keyDetail is the sealed part of an APIKey.
type keyDetail struct {
	Name   string     `json:"name,omitempty"`
	Access api.Access `json:"access"`
}

// purpose includes the digest, so that somebody who can write rows but lacks the data key cannot
// give a key a secret of their own.
func (k APIKey) purpose() string { return fmt.Sprintf("api_keys/%s/%x", k.ID, k.Digest) }

func (o *Org) scanAPIKey(rows *sql.Rows) (APIKey, error) {
	var k APIKey
	var sealed []byte
	if err := rows.Scan(&k.Org, &k.ID, &k.Digest, unixNanos{&k.CreatedAt}, &sealed); err != nil {
		return k, err
	}
	var detail keyDetail
	if err := o.openDetail(k.purpose(), sealed, &detail); err != nil {
		return k, err
	}
	k.Name = detail.Name
	k.Access = detail.Access
	return k, nil
}

// APIKeys returns the org's API keys, oldest first.
func (o *Org) APIKeys(ctx context.Context) ([]APIKey, error) {
	const query = `SELECT org, id, digest, created_at, detail FROM api_keys WHERE org = $1 ORDER BY created_at, id`
	return queryAll(o.reader(ctx), o.scanAPIKey, query, o.ID)
}

// PutAPIKey adds a key, or replaces the digest and the detail of the key with its id.
// It fails with ErrNotFound if the id is that of another org's key.
func (o *Org) PutAPIKey(ctx context.Context, k APIKey) error {
	return o.writeAndBumpRevision(ctx, func(q querier) error {
		detail := o.sealDetail(k.purpose(), keyDetail{Name: k.Name, Access: k.Access})
		return q.execOne(`INSERT INTO api_keys (org, id, digest, created_at, detail) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (id) DO UPDATE SET digest = excluded.digest, detail = excluded.detail WHERE api_keys.org = $1`,
			o.ID, k.ID, k.Digest, k.CreatedAt.UnixNano(), detail)
	})
}

// DeleteAPIKey deletes a key, or fails with ErrNotFound.
func (o *Org) DeleteAPIKey(ctx context.Context, id string) error {
	return o.writeAndBumpRevision(ctx, func(q querier) error {
		return q.execOne(`DELETE FROM api_keys WHERE org = $1 AND id = $2`, o.ID, id)
	})
}
