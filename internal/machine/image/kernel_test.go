package image

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

const testKernel = "\x7fELF and the rest of a kernel"

// bzImage wraps a payload as the kernel's build does, and claims that it
// unpacks to size bytes.
func bzImage(payload []byte, size int) []byte {
	const setupSectors, decompressor = 2, 100
	le := binary.LittleEndian
	bz := make([]byte, (1+setupSectors)*512+decompressor)
	bz[0x1f1] = setupSectors
	copy(bz[0x202:], "HdrS")
	le.PutUint32(bz[0x248:], decompressor)
	le.PutUint32(bz[0x24c:], uint32(len(payload)+4))
	return le.AppendUint32(append(bz, payload...), uint32(size))
}

func compressed(text string) []byte { return zstd.EncodeTo(nil, []byte(text)) }

func testBzImage() []byte { return bzImage(compressed(testKernel), len(testKernel)) }

func TestUnpackBzImageIgnoresWhatFollowsThePayload(t *testing.T) {
	got, err := unpackBzImage(append(testBzImage(), "a signature"...))
	if err != nil || string(got) != testKernel {
		t.Errorf("got %q, %v; want %q", got, err, testKernel)
	}
}

func TestUnpackBzImageRefuses(t *testing.T) {
	for want, bz := range map[string][]byte{
		"not a bzImage":      make([]byte, 4096),
		"decompress":         bzImage([]byte("\x1f\x8b is gzip"), 10),
		"bytes, want 1":      bzImage(compressed(testKernel), 1),
		"is not an ELF file": bzImage(compressed("MZ"), 2),
	} {
		if _, err := unpackBzImage(bz); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestUnpackBzImageRefusesEveryTruncation(t *testing.T) {
	bz := testBzImage()
	for n := range bz {
		if _, err := unpackBzImage(bz[:n]); err == nil {
			t.Fatalf("the first %d of %d bytes were accepted", n, len(bz))
		}
	}
}
