package survey

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

// digest hashes the blocks of a file that are not all zeros, together with their offsets. It is
// therefore the same whether zeros are stored or are a hole, and holes need not be read.
type digest uint64

const digestBlock = 64 << 10

// add hashes data that starts at offset, which must be a multiple of digestBlock.
func (d *digest) add(offset int64, data []byte) {
	for block := range slices.Chunk(data, digestBlock) {
		if slices.ContainsFunc(block, func(b byte) bool { return b != 0 }) {
			record := make([]byte, 0, 24)
			for _, number := range []uint64{uint64(*d), uint64(offset), xxhash.Sum64(block)} {
				record = binary.LittleEndian.AppendUint64(record, number)
			}
			*d = digest(xxhash.Sum64(record))
		}
		offset += digestBlock
	}
}

// value returns the digest. It is never 0, which stands for no digest.
func (d *digest) value() uint64 { return max(uint64(*d), 1) }

// digestOfFile returns a file's digest, or 0 if the file cannot be read.
func digestOfFile(name string) uint64 {
	file, err := os.Open(name)
	if err != nil {
		return 0
	}
	defer file.Close()
	var sum digest
	block := make([]byte, digestBlock)
	for offset := int64(0); ; offset += digestBlock {
		data, err := file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			// The rest of the file is a hole.
			return sum.value()
		}
		if err != nil {
			return 0
		}
		offset = data - data%digestBlock
		n, err := file.ReadAt(block, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0
		}
		sum.add(offset, block[:n])
	}
}
