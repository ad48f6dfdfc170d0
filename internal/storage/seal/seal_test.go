package seal

import (
	"bytes"
	"encoding/hex"
	"errors"
	"testing"
)

var (
	testKey    = Key{1, 2, 3}
	testFormat = Format{Magic: "RAMETTST", Version: 1}
)

const secret = "a secret"

func TestBoxOpensOnlyWithItsKeyAndPurpose(t *testing.T) {
	box := testKey.Box("org/a", []byte(secret))
	if bytes.Contains(box, []byte(secret)) || bytes.Equal(box, testKey.Box("org/a", []byte(secret))) {
		t.Fatal("a box shows its value, or that two values are equal")
	}
	if _, err := testKey.Unbox("org/b", bytes.Clone(box)); !errors.Is(err, ErrDamaged) {
		t.Errorf("another purpose: %v", err)
	}
	if _, err := NewKey().Unbox("org/a", bytes.Clone(box)); !errors.Is(err, ErrDamaged) {
		t.Errorf("another key: %v", err)
	}
	if got, err := testKey.Unbox("org/a", box); err != nil || string(got) != secret {
		t.Errorf("Unbox = %q, %v", got, err)
	}
}

// openFile opens a header and one record with counter 7.
func openFile(file []byte) ([]byte, error) {
	c, err := testFormat.Open(testKey, "file", file)
	if err != nil {
		return nil, err
	}
	return c.Open(7, file[HeaderSize:])
}

func TestEveryCutAndFlippedBitIsNoticed(t *testing.T) {
	header, c := testFormat.New(testKey, "file")
	for name, tc := range map[string]struct {
		sealed                 []byte
		open                   func([]byte) ([]byte, error)
		versionAt, versionSize int
	}{
		"box":  {testKey.Box("p", []byte(secret)), func(b []byte) ([]byte, error) { return testKey.Unbox("p", b) }, 0, 1},
		"file": {c.Seal(header, 7, []byte(secret)), openFile, 8, 4},
	} {
		if got, err := tc.open(bytes.Clone(tc.sealed)); err != nil || string(got) != secret {
			t.Fatalf("%s opens as %q, %v", name, got, err)
		}
		for bit := range 8 * len(tc.sealed) {
			if _, err := tc.open(bytes.Clone(tc.sealed[:bit/8])); !errors.Is(err, ErrDamaged) {
				t.Fatalf("%s cut at %d: %v", name, bit/8, err)
			}
			want := ErrDamaged
			if bit > 8*tc.versionAt && bit < 8*(tc.versionAt+tc.versionSize) {
				want = ErrNewer
			}
			flipped := bytes.Clone(tc.sealed)
			flipped[bit/8] ^= 1 << (bit % 8)
			if _, err := tc.open(flipped); !errors.Is(err, want) {
				t.Errorf("%s with bit %d flipped: got %v, want %v", name, bit, err, want)
			}
		}
	}
}

func TestRecordOpensOnlyAtItsPlace(t *testing.T) {
	_, c := testFormat.New(testKey, "file")
	_, again := testFormat.New(testKey, "file")
	if _, err := c.Open(8, c.Seal(nil, 7, nil)); !errors.Is(err, ErrDamaged) {
		t.Errorf("another counter: %v", err)
	}
	if _, err := again.Open(7, c.Seal(nil, 7, nil)); !errors.Is(err, ErrDamaged) {
		t.Errorf("another file of the same name: %v", err)
	}
}

// This box was made from docs/internals/formats.md with another library. It never changes.
func TestVersion1Box(t *testing.T) {
	box, _ := hex.DecodeString("01000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1fca271bb426454626ef3eec29e01b6e20514b9683a9900c67")
	if got, err := testKey.Unbox("org/a", box); err != nil || string(got) != secret {
		t.Fatalf("Unbox = %q, %v", got, err)
	}
}
