package admission

import (
	"errors"
	"io"
	"os"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
)

// Spool copies a stream to a file in a folder of the host, and returns the file and its size. The file has
// no name, so that a crash leaves nothing of it. Spool fails once the stream passes the org's quota, or
// nearly fills the host's disk.
func (b *Budget) Spool(dir string, from io.Reader) (_ *os.File, size int64, err error) {
	spool, err := os.CreateTemp(dir, "upload-")
	if err != nil {
		return nil, 0, err
	}
	if err = os.Remove(spool.Name()); err == nil {
		size, err = b.copyWithinQuota(spool, from)
	}
	if err != nil {
		return nil, 0, errors.Join(err, spool.Close())
	}
	return spool, size, nil
}

func (b *Budget) copyWithinQuota(to io.Writer, from io.Reader) (size int64, err error) {
	const stride = 16 << 20
	room := b.QuotaRoom()
	for {
		if err := b.CheckStorage(); err != nil {
			return 0, err
		}
		if size >= room {
			return 0, api.Errorf(api.CodeQuotaExceeded, "the file is larger, once decompressed, than the %s that the org may still store",
				sizing.Format(room)).WithHint("Ask the operator for more.")
		}
		copied, err := io.CopyN(to, from, min(stride, room-size))
		size += copied
		if errors.Is(err, io.EOF) {
			return size, nil
		}
		if err != nil {
			return 0, err
		}
	}
}
