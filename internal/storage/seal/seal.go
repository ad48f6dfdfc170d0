// Package seal encrypts and authenticates what Ramet stores. Every file and
// every box has a key of its own, so a counter is a safe nonce. docs/format.md
// gives the layouts.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
)

var (
	// ErrDamaged means that stored bytes are missing, changed or under another key.
	ErrDamaged = errors.New("stored data is damaged")
	// ErrNewer means that a later release wrote the data.
	ErrNewer = errors.New("written by a newer version of Ramet")
)

const (
	saltSize = 32
	// HeaderSize is the length of a sealed file's header.
	HeaderSize = 8 + 4 + saltSize
	// Overhead is what sealing adds to a record.
	Overhead = 16
)

// Key is a master key or an org's data key.
type Key [32]byte

// NewKey returns a random key.
func NewKey() (k Key) {
	rand.Read(k[:])
	return k
}

// Cipher seals the records of one file.
type Cipher struct{ aead cipher.AEAD }

func (k Key) derive(salt []byte, purpose string) Cipher {
	// These calls fail only for lengths other than the constant ones here.
	key, _ := hkdf.Key(sha256.New, k[:], salt, purpose, len(k))
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCM(block)
	return Cipher{aead}
}

func nonce(counter uint64) []byte {
	n := make([]byte, 12)
	binary.LittleEndian.PutUint64(n, counter)
	return n
}

// Seal appends the sealed record to dst. Each counter may be used only once.
func (c Cipher) Seal(dst []byte, counter uint64, plain []byte) []byte {
	return c.aead.Seal(dst, nonce(counter), plain, nil)
}

// Open authenticates a record and decrypts it in place.
func (c Cipher) Open(counter uint64, sealed []byte) ([]byte, error) {
	plain, err := c.aead.Open(sealed[:0], nonce(counter), sealed, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: it fails authentication", ErrDamaged)
	}
	return plain, nil
}

// Format is a kind of sealed file, in the version that this release writes.
type Format struct {
	Magic   string // 8 bytes
	Version uint32
}

// New returns the header and the cipher of a new file.
func (f Format) New(k Key, purpose string) ([]byte, Cipher) {
	salt := NewKey()
	header := binary.LittleEndian.AppendUint32([]byte(f.Magic), f.Version)
	return append(header, salt[:]...), k.derive(salt[:], purpose)
}

// Open returns the cipher of the file that starts with header.
func (f Format) Open(k Key, purpose string, header []byte) (Cipher, error) {
	if len(header) < HeaderSize || string(header[:8]) != f.Magic {
		return Cipher{}, fmt.Errorf("%w: it does not start with %s", ErrDamaged, f.Magic)
	}
	if err := checkVersion(f.Magic, binary.LittleEndian.Uint32(header[8:]), f.Version); err != nil {
		return Cipher{}, err
	}
	return k.derive(header[12:HeaderSize], purpose), nil
}

func checkVersion(what string, version, newest uint32) error {
	switch {
	case version == 0:
		return fmt.Errorf("%w: %s version 0", ErrDamaged, what)
	case version > newest:
		return fmt.Errorf("%w: %s version %d", ErrNewer, what, version)
	}
	return nil
}

const boxVersion = 1

// Box seals one value, which opens only for the same purpose.
func (k Key) Box(purpose string, plain []byte) []byte {
	salt := NewKey()
	return k.derive(salt[:], purpose).Seal(append([]byte{boxVersion}, salt[:]...), 0, plain)
}

// Unbox opens a box in place.
func (k Key) Unbox(purpose string, box []byte) ([]byte, error) {
	if len(box) < 1+saltSize {
		return nil, fmt.Errorf("%w: a box is cut short", ErrDamaged)
	}
	if err := checkVersion("box", uint32(box[0]), boxVersion); err != nil {
		return nil, err
	}
	return k.derive(box[1:1+saltSize], purpose).Open(0, box[1+saltSize:])
}
