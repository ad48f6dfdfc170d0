package catalog

import (
	"encoding/json"
	"fmt"

	"github.com/klauspost/compress/zstd"
)

// The options are constant and valid, so neither call can fail.
var (
	compressor, _ = zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(64<<10))
	decompressor, _ = zstd.NewReader(nil)
)

// The compressor makes its channels on first use, which must not be inside a test's fake clock.
func init() { compressor.EncodeAll([]byte{0}, nil) }

// sealDetail returns the content of a detail column: the JSON of detail, compressed and sealed.
// purpose names the row, so a detail that is copied to another row does not open there.
// detail must be of a type whose JSON encoding cannot fail.
func (o *Org) sealDetail(purpose string, detail any) []byte {
	text, _ := json.Marshal(detail)
	return o.Key.Box(purpose, compressor.EncodeAll(text, nil))
}

// openDetail decodes a detail column into detail, and overwrites sealed as it does. It fails with
// seal.ErrDamaged if the column was changed, or belongs to another row.
func (o *Org) openDetail(purpose string, sealed []byte, detail any) error {
	compressed, err := o.Key.Unbox(purpose, sealed)
	if err != nil {
		return fmt.Errorf("read %s: %w", purpose, err)
	}
	text, err := decompressor.DecodeAll(compressed, nil)
	if err != nil {
		return fmt.Errorf("read %s: %w", purpose, err)
	}
	if err := json.Unmarshal(text, detail); err != nil {
		return fmt.Errorf("read %s: %w", purpose, err)
	}
	return nil
}
