package catalog

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/ramet-vm/ramet/api"
)

// APIKey is a row of api_keys. Its Secret is not stored.
type APIKey struct {
	api.Key
	Digest []byte
}

type keyDetail struct {
	Name   string     `json:"name,omitempty"`
	Access api.Access `json:"access"`
}

// purpose has the digest, so that whoever can only write rows cannot make a key.
func (k APIKey) purpose() string { return fmt.Sprintf("api_keys/%s/%x", k.ID, k.Digest) }

// APIKeys returns the org's keys, oldest first.
func (o *Org) APIKeys(ctx context.Context) ([]APIKey, error) {
	return list(o.read(ctx), func(rows *sql.Rows) (k APIKey, err error) {
		var box []byte
		var detail keyDetail
		if err = rows.Scan(&k.Org, &k.ID, &k.Digest, nanos{&k.CreatedAt}, &box); err == nil {
			err = o.unbox(k.purpose(), box, &detail)
		}
		k.Name, k.Access = detail.Name, detail.Access
		return k, err
	}, `SELECT org, id, digest, created_at, detail FROM api_keys WHERE org = $1 ORDER BY created_at, id`, o.ID)
}

// PutAPIKey adds a key, or gives one another secret.
func (o *Org) PutAPIKey(ctx context.Context, k APIKey) error {
	return o.revise(ctx, func(t tx) error {
		return t.execOne(`INSERT INTO api_keys (org, id, digest, created_at, detail) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (id) DO UPDATE SET digest = excluded.digest, detail = excluded.detail WHERE api_keys.org = $1`,
			o.ID, k.ID, k.Digest, k.CreatedAt.UnixNano(), o.box(k.purpose(), keyDetail{k.Name, k.Access}))
	})
}

// DeleteAPIKey removes a key.
func (o *Org) DeleteAPIKey(ctx context.Context, id string) error {
	return o.revise(ctx, func(t tx) error { return t.execOne(`DELETE FROM api_keys WHERE org = $1 AND id = $2`, o.ID, id) })
}
