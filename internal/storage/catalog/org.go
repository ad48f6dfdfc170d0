package catalog

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// Org is one tenant's part of the catalog. Its own methods reach no other org's rows.
// It is safe for concurrent use.
type Org struct {
	*Catalog
	ID        string
	CreatedAt time.Time
	// Key is the org's data key, which seals its details, pages and output.
	Key seal.Key

	// The remaining fields are as they were when the row was read. Nothing updates them.

	// Revision counts the changes to the org's settings and API keys.
	Revision int64
	// StoredBytes is the size of the org's files in S3. Only a fleet counts it.
	StoredBytes int64
	// Removed says that the org is marked as removed, but is not yet deleted.
	Removed bool
}

const selectOrgs = `SELECT org, data_key, created_at, revision, stored_bytes, removed FROM orgs `

func (c *Catalog) scanOrg(rows *sql.Rows) (*Org, error) {
	o := &Org{Catalog: c}
	var sealedKey []byte
	err := rows.Scan(&o.ID, &sealedKey, unixNanos{&o.CreatedAt}, &o.Revision, &o.StoredBytes, &o.Removed)
	if err != nil {
		return nil, err
	}
	o.Key, _, err = c.openDataKey(o.ID, sealedKey)
	return o, err
}

// Org returns the org with an id, and creates it if it does not exist.
func (c *Catalog) Org(ctx context.Context, id string) (*Org, error) {
	if o, err := c.FindOrg(ctx, id); !errors.Is(err, ErrNotFound) {
		return o, err
	}
	// If the name is taken by now, another caller has created the org, and its key is the one to use.
	err := c.write(ctx, id, lockExclusive, c.newOrg(id).insert)
	if err != nil && !errors.Is(err, ErrNameTaken) {
		return nil, err
	}
	return c.FindOrg(ctx, id)
}

// CreateOrg creates an org together with its first setting, whose name is empty.
// It fails with ErrNameTaken if the org exists.
func CreateOrg[T any](ctx context.Context, c *Catalog, id string, setting Setting[T], value T) (*Org, error) {
	o := c.newOrg(id)
	err := c.write(ctx, id, lockExclusive, func(q querier) error {
		if err := o.insert(q); err != nil {
			return err
		}
		return setting.insert(q, o, "", value, keepExisting)
	})
	if err != nil {
		return nil, err
	}
	return o, nil
}

// newOrg returns an org with a new data key. It has no row until insert.
func (c *Catalog) newOrg(id string) *Org {
	return &Org{Catalog: c, ID: id, Key: seal.NewKey(), CreatedAt: time.Now().UTC()}
}

func (o *Org) insert(q querier) error {
	inserted, err := q.exec(`INSERT INTO orgs (org, data_key, created_at) VALUES ($1, $2, $3) ON CONFLICT (org) DO NOTHING`,
		o.ID, o.sealDataKey(o.ID, o.Key), o.CreatedAt.UnixNano())
	if err == nil && inserted == 0 {
		return ErrNameTaken
	}
	return err
}

// FindOrg returns the org with an id, or fails with ErrNotFound.
func (c *Catalog) FindOrg(ctx context.Context, id string) (*Org, error) {
	return c.findOrg(c.reader(ctx), id)
}

func (c *Catalog) findOrg(q querier, id string) (*Org, error) {
	return queryOne(q, c.scanOrg, selectOrgs+`WHERE org = $1`, id)
}

// Orgs returns every org, oldest first. It includes the orgs that are marked as removed.
func (c *Catalog) Orgs(ctx context.Context) ([]*Org, error) {
	return queryAll(c.reader(ctx), c.scanOrg, selectOrgs+`WHERE org <> $1 ORDER BY created_at`, fleetOrg)
}
