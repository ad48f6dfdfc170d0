package freeze

import (
	"errors"
	"runtime"
	"slices"
	"testing"
)

func appendUint32s(data []byte, numbers ...uint32) []byte {
	for _, n := range numbers {
		data = littleEndian.AppendUint32(data, n)
	}
	return data
}

// encodeBTF puts a header before the two sections.
func encodeBTF(records, names []byte) []byte {
	header := appendUint32s(slices.Clone(btfStart), uint32(len(records)), uint32(len(records)), uint32(len(names)))
	return slices.Concat(header, records, names)
}

// imageOf returns a guest's memory that has nothing but BTF in it.
func imageOf(records, names []byte) ReadPage {
	image := slices.Concat(encodeBTF(records, names), zeros)
	return func(number int64) ([]byte, error) {
		at := number*pageSize - imageStart
		if at < 0 || at+pageSize > int64(len(image)) {
			return zeros, nil
		}
		return image[at : at+pageSize], nil
	}
}

func TestForgedBTFCostsLittleMemory(t *testing.T) {
	names := make([]byte, 1<<20)
	for i := range names {
		names[i] = byte(1 + i*i/7%255)
	}
	for _, size := range []int{14 << 20, 40 << 20} {
		var records []byte
		for i := range size / btfRecordSize {
			records = appendUint32s(records, uint32(i%len(names)), kindStruct<<24, 8)
		}
		read := imageOf(records, names)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := FindLayout(read)
		runtime.ReadMemStats(&after)
		// The search copies the whole image, but in small windows that are garbage at once.
		const searched = imageEnd - imageStart
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrUnknownKernel) || used > searched+32<<20 {
			t.Errorf("%d MiB of BTF took %d MiB: %v", size>>20, used>>20, err)
		}
	}
}

func TestAGuestCannotHaveItsPagesFetchedWithoutEnd(t *testing.T) {
	fetched := 0
	m := newMemory(func(int64) ([]byte, error) {
		fetched++
		return zeros, nil
	})
	for i := range uint64(1 << 20) {
		m.page(i % (maxCachedPages + 1) * pageSize)
	}
	if !errors.Is(m.err, ErrUnknownKernel) {
		t.Errorf("after %d pages: %v", fetched, m.err)
	}
}

func FuzzBTF(f *testing.F) {
	m := newMemory(newKernel().read)
	header := readPhysical(m, btfAddress, btfHeaderSize)
	recordBytes, nameBytes := uint64(littleEndian.Uint32(header[12:])), uint64(littleEndian.Uint32(header[20:]))
	f.Add(readPhysical(m, btfAddress+btfHeaderSize, recordBytes), readPhysical(m, btfAddress+btfHeaderSize+recordBytes, nameBytes))
	f.Fuzz(func(t *testing.T, records, names []byte) {
		if _, err := layoutFromBTF(records, names); err != nil && !errors.Is(err, ErrUnknownKernel) {
			t.Fatal(err)
		}
	})
}
