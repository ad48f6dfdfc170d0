package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// Org is one tenant's part of the catalog. No method reaches another's rows.
type Org struct {
	*Catalog
	ID        string
	CreatedAt time.Time
	Key       seal.Key // seals all that the org stores

	// These are as of the row's reading, and only a fleet keeps the bytes.
	Revision, StoredBytes int64
	Removed               bool // but not yet deleted
}

// Org returns an org, which it makes on first use.
func (c *Catalog) Org(ctx context.Context, id string) (*Org, error) {
	if o, err := c.FindOrg(ctx, id); !errors.Is(err, ErrNotFound) {
		return o, err
	}
	err := c.write(ctx, id, alone, c.newOrg(id).insert)
	if err != nil && !errors.Is(err, ErrNameTaken) { // another caller may have come first
		return nil, err
	}
	return c.FindOrg(ctx, id)
}

// CreateOrg makes an org together with its first setting, or fails with ErrNameTaken.
func CreateOrg[T any](ctx context.Context, c *Catalog, id string, setting Setting[T], value T) (*Org, error) {
	o := c.newOrg(id)
	err := c.write(ctx, id, alone, func(t tx) error {
		if err := o.insert(t); err != nil {
			return err
		}
		return setting.insertIn(t, o, "", value, `DO NOTHING`)
	})
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (c *Catalog) newOrg(id string) *Org {
	return &Org{Catalog: c, ID: id, Key: seal.NewKey(), CreatedAt: time.Now().UTC()}
}

func (o *Org) insert(t tx) error {
	n, err := t.exec(`INSERT INTO orgs (org, data_key, created_at) VALUES ($1, $2, $3) ON CONFLICT (org) DO NOTHING`,
		o.ID, o.wrap(o.ID, o.Key), o.CreatedAt.UnixNano())
	if err == nil && n == 0 {
		return ErrNameTaken
	}
	return err
}

// FindOrg returns an org, or fails with ErrNotFound.
func (c *Catalog) FindOrg(ctx context.Context, id string) (*Org, error) {
	return c.findOrg(c.read(ctx), id)
}

func (c *Catalog) findOrg(t tx, id string) (*Org, error) {
	return first(list(t, c.scanOrg, selectOrgs+`WHERE org = $1`, id))
}

const selectOrgs = `SELECT org, data_key, created_at, revision, stored_bytes, removed FROM orgs `

// Orgs returns every org, oldest first.
func (c *Catalog) Orgs(ctx context.Context) ([]*Org, error) {
	return list(c.read(ctx), c.scanOrg, selectOrgs+`WHERE org <> $1 ORDER BY created_at`, fleetOrg)
}

func (c *Catalog) scanOrg(rows *sql.Rows) (*Org, error) {
	o := &Org{Catalog: c}
	var box []byte
	err := rows.Scan(&o.ID, &box, nanos{&o.CreatedAt}, &o.Revision, &o.StoredBytes, &o.Removed)
	if err == nil {
		o.Key, _, err = c.unwrap(o.ID, box)
	}
	return o, err
}

// The options are constant and valid, so neither call can fail.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(64<<10))
	decompressor, _ = zstd.NewReader(nil)
)

// The compressor makes its channels on first use, which must not be inside a test's fake clock.
func init() { compressor.EncodeAll([]byte{0}, nil) }

// box returns the detail column for one of the *Detail types, all of which JSON
// can hold.
func (o *Org) box(purpose string, detail any) []byte {
	text, _ := json.Marshal(detail)
	return o.Key.Box(purpose, compressor.EncodeAll(text, nil))
}

func (o *Org) unbox(purpose string, box []byte, detail any) error {
	data, err := o.Key.Unbox(purpose, box)
	if err == nil {
		data, err = decompressor.DecodeAll(data, nil)
	}
	if err == nil {
		err = json.Unmarshal(data, detail)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", purpose, err)
	}
	return nil
}
