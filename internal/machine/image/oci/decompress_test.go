package oci

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"strings"
	"testing"
)

func TestAnXzFileCannotAskForGigabytesOfMemory(t *testing.T) {
	file := []byte(withXz("text"))
	// The header of the first block has its dictionary's size, where 36 means 1 GiB, and ends in a checksum.
	block := file[12:24]
	block[4] = 36
	binary.LittleEndian.PutUint32(block[8:], crc32.ChecksumIEEE(block[:8]))

	plain, err := Decompress(bytes.NewReader(file))
	if err == nil {
		_, err = io.ReadAll(plain)
	}
	if err == nil || !strings.Contains(err.Error(), "dictionary") {
		t.Errorf("got %v, want a refusal of its dictionary", err)
	}
}
