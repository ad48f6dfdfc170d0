package catalog

import (
	"bytes"
	"context"
	"database/sql"
	"errors"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// Each org's data key is stored in its row, sealed with the master key. Nothing else depends on
// the master key, so changing it rewrites only those rows.

func dataKeyPurpose(org string) string { return "org/" + org }

// sealDataKey seals an org's data key with the first master key.
func (c *Catalog) sealDataKey(org string, key seal.Key) []byte {
	newest := (*c.masterKeys.Load())[0]
	return newest.Box(dataKeyPurpose(org), key[:])
}

// openDataKey tries each master key on a sealed data key, and fails with ErrWrongKey if none
// opens it. stale reports that a key other than the first did.
func (c *Catalog) openDataKey(org string, sealed []byte) (key seal.Key, stale bool, err error) {
	for i, master := range *c.masterKeys.Load() {
		// Unbox overwrites its input, so each try needs a copy.
		raw, err := master.Unbox(dataKeyPurpose(org), bytes.Clone(sealed))
		if err == nil {
			return seal.Key(raw), i > 0, nil
		}
		if !errors.Is(err, seal.ErrDamaged) {
			return seal.Key{}, false, err
		}
	}
	return seal.Key{}, false, ErrWrongKey
}

// dataKey is an org's opened data key. It is stale if an older master key sealed it.
type dataKey struct {
	org   string
	key   seal.Key
	stale bool
}

// selectDataKeys uses only columns of the first migration, so it can run before the catalog is migrated.
const selectDataKeys = `SELECT org, data_key FROM orgs `

func (c *Catalog) scanDataKey(rows *sql.Rows) (k dataKey, err error) {
	var sealed []byte
	if err := rows.Scan(&k.org, &sealed); err != nil {
		return k, err
	}
	k.key, k.stale, err = c.openDataKey(k.org, sealed)
	return k, err
}

// checkMasterKey fails unless a master key opens the oldest org, if there is one. Without this
// check, a new org could be sealed under a key that opens none of the others.
func (c *Catalog) checkMasterKey(ctx context.Context) error {
	_, err := queryAll(c.reader(ctx), c.scanDataKey, selectDataKeys+`ORDER BY created_at LIMIT 1`)
	return err
}

// Rotate makes master the first master key, and seals every data key with it.
// The caller must have stored master durably.
func (c *Catalog) Rotate(ctx context.Context, master seal.Key) error {
	keys := append([]seal.Key{master}, *c.masterKeys.Load()...)
	c.masterKeys.Store(&keys)
	return c.resealDataKeys(ctx)
}

// resealDataKeys seals the stale data keys with the first master key.
func (c *Catalog) resealDataKeys(ctx context.Context) error {
	err := c.write(ctx, noOrg, lockExclusive, func(q querier) error {
		keys, err := queryAll(q, c.scanDataKey, selectDataKeys)
		if err != nil {
			return err
		}
		for _, k := range keys {
			if !k.stale {
				continue
			}
			if err := q.execOne(`UPDATE orgs SET data_key = $2 WHERE org = $1`, k.org, c.sealDataKey(k.org, k.key)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	// SQLite's journal still holds the data keys as the older master key sealed them.
	return c.Shrink(ctx)
}
