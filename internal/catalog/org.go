package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/ramet-vm/ramet/internal/seal"
)

// Org is one tenant's part of the catalog. No method reaches another's rows.
type Org struct {
	*Catalog
	ID        string
	CreatedAt time.Time
	Key       seal.Key // seals all that the org stores

	// These are as of the row's reading, and only a fleet keeps the bytes.
	Revision, StoredBytes int64
}

// Org returns an org, which it makes on first use.
func (c *Catalog) Org(ctx context.Context, id string) (*Org, error) {
	find := func() (*Org, error) { return first(list(c.read(ctx), c.scanOrg, selectOrgs+`WHERE org = $1`, id)) }
	if o, err := find(); !errors.Is(err, ErrNotFound) {
		return o, err
	}
	key := seal.NewKey()
	err := c.write(ctx, id, alone, func(t tx) error {
		_, err := t.exec(`INSERT INTO orgs (org, data_key, created_at) VALUES ($1, $2, $3) ON CONFLICT (org) DO NOTHING`,
			id, c.wrap(id, key), time.Now().UnixNano())
		return err
	})
	if err != nil {
		return nil, err
	}
	return find() // another caller's key may have come first
}

const selectOrgs = `SELECT org, data_key, created_at, revision, stored_bytes FROM orgs `

// Orgs returns every org, oldest first.
func (c *Catalog) Orgs(ctx context.Context) ([]*Org, error) {
	return list(c.read(ctx), c.scanOrg, selectOrgs+`WHERE org <> $1 ORDER BY created_at`, fleetOrg)
}

// Delete removes all of the org's rows, and with them its key.
func (o *Org) Delete(ctx context.Context) error {
	return o.write(ctx, func(t tx) error {
		for table := range strings.FieldsSeq("locks webhooks receipts api_keys branch_usage settings templates tags commits branches orgs") {
			if _, err := t.exec(`DELETE FROM `+table+` WHERE org = $1`, o.ID); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *Catalog) scanOrg(rows *sql.Rows) (*Org, error) {
	o := &Org{Catalog: c}
	var box []byte
	err := rows.Scan(&o.ID, &box, nanos{&o.CreatedAt}, &o.Revision, &o.StoredBytes)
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
