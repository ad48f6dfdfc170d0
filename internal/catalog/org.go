package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/ramet-vm/ramet/internal/seal"
)

// Org is one tenant's part of the catalog. No method reaches another's rows.
type Org struct {
	*Catalog
	ID  string
	Key seal.Key // seals all that the org stores
}

// Org returns an org, which it makes on first use.
func (c *Catalog) Org(ctx context.Context, id string) (*Org, error) {
	purpose := "org/" + id
	box, err := first(list(c.read(ctx), scanValue[[]byte], `SELECT data_key FROM orgs WHERE org = $1`, id))
	if errors.Is(err, ErrNotFound) {
		key := seal.NewKey()
		box = c.master.Box(purpose, key[:])
		err = c.write(ctx, func(t tx) error {
			return t.execOne(`INSERT INTO orgs (org, data_key, created_at) VALUES ($1, $2, $3)`, id, box, time.Now().UnixNano())
		})
	}
	if err != nil {
		return nil, err
	}
	key, err := c.master.Unbox(purpose, box)
	if errors.Is(err, seal.ErrDamaged) {
		err = ErrWrongKey
	}
	if err != nil {
		return nil, err
	}
	return &Org{Catalog: c, ID: id, Key: seal.Key(key)}, nil
}

// The options are constant and valid, so neither call can fail.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(64<<10))
	decompressor, _ = zstd.NewReader(nil)
)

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
