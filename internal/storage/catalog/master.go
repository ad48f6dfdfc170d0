package catalog

import (
	"bytes"
	"context"
	"database/sql"
	"errors"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

func (c *Catalog) wrap(org string, key seal.Key) []byte {
	return (*c.masters.Load())[0].Box("org/"+org, key[:])
}

// unwrap returns a data key, and whether an older master key sealed it.
func (c *Catalog) unwrap(org string, box []byte) (key seal.Key, stale bool, err error) {
	for i, master := range *c.masters.Load() {
		if raw, err := master.Unbox("org/"+org, bytes.Clone(box)); err == nil {
			return seal.Key(raw), i > 0, nil
		} else if !errors.Is(err, seal.ErrDamaged) {
			return key, false, err
		}
	}
	return key, false, ErrWrongKey
}

// checkMaster fails unless a master key opens the oldest org, if there is one.
// Otherwise a new org could be sealed under a key that opens none of the others.
func (c *Catalog) checkMaster(ctx context.Context) error {
	_, err := list(c.read(ctx), func(rows *sql.Rows) (_ seal.Key, err error) {
		var org string
		var box []byte
		if err := rows.Scan(&org, &box); err != nil {
			return seal.Key{}, err
		}
		key, _, err := c.unwrap(org, box)
		return key, err
	}, `SELECT org, data_key FROM orgs ORDER BY created_at LIMIT 1`) // which every migration has
	return err
}

// Rotate seals every data key with master, which must be durable by now.
func (c *Catalog) Rotate(ctx context.Context, master seal.Key) error {
	c.masters.Store(new(append([]seal.Key{master}, *c.masters.Load()...)))
	return c.reseal(ctx)
}

func (c *Catalog) reseal(ctx context.Context) error {
	err := c.write(ctx, "", alone, func(t tx) error {
		boxes := map[string][]byte{}
		_, err := list(t, func(rows *sql.Rows) (any, error) {
			var org string
			var box []byte
			if err := rows.Scan(&org, &box); err != nil {
				return nil, err
			}
			key, stale, err := c.unwrap(org, box)
			if stale {
				boxes[org] = c.wrap(org, key)
			}
			return nil, err
		}, `SELECT org, data_key FROM orgs`)
		for org, box := range boxes {
			if err == nil {
				err = t.execOne(`UPDATE orgs SET data_key = $2 WHERE org = $1`, org, box)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.Shrink(ctx) // the journal has the old boxes
}
