// Package seal encrypts and authenticates what Ramet stores, with AES-256-GCM. Start with Format,
// which is for a file of many records, and Key.Box, which is for a single value.
//
// Every file and every box has a key of its own, derived from a random salt, so a counter is a safe
// nonce. The key also depends on a purpose, which names the place of the data, so sealed bytes that
// are moved elsewhere do not open. docs/internals/formats.md gives the layouts.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
)

var (
	// ErrDamaged means that stored bytes are missing, were changed, or were sealed with another key.
	ErrDamaged = errors.New("stored data is damaged")
	// ErrNewer means that a later release wrote the data.
	ErrNewer = errors.New("written by a newer version of Ramet")
)

const (
	magicSize   = 8
	versionSize = 4
	saltSize    = 32
	nonceSize   = 12
	// HeaderSize is the length of a sealed file's header, which has a magic, a version and a salt.
	HeaderSize = magicSize + versionSize + saltSize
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

// Fingerprint names a key in 16 hex digits, which reveal nothing of it. Backups store it.
func (k Key) Fingerprint() string {
	const size = 8
	// This call fails only for a length other than the constant one here.
	digest, _ := hkdf.Key(sha256.New, k[:], nil, "fingerprint", size)
	return hex.EncodeToString(digest)
}

// Cipher seals and opens the records of one file. It is safe for concurrent use.
type Cipher struct{ aead cipher.AEAD }

func (k Key) derive(salt []byte, purpose string) Cipher {
	// These calls fail only for lengths other than the constant ones here.
	key, _ := hkdf.Key(sha256.New, k[:], salt, purpose, len(k))
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCM(block)
	return Cipher{aead}
}

func nonce(counter uint64) []byte {
	n := make([]byte, nonceSize)
	binary.LittleEndian.PutUint64(n, counter)
	return n
}

// Seal appends the sealed record to dst. Each counter may be used only once.
func (c Cipher) Seal(dst []byte, counter uint64, plain []byte) []byte {
	return c.aead.Seal(dst, nonce(counter), plain, nil)
}

// Open authenticates a record and decrypts it in place, so it overwrites sealed. It fails with
// ErrDamaged unless the record was sealed by this Cipher with this counter.
func (c Cipher) Open(counter uint64, sealed []byte) ([]byte, error) {
	plain, err := c.aead.Open(sealed[:0], nonce(counter), sealed, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: it fails authentication", ErrDamaged)
	}
	return plain, nil
}

// Format is a kind of sealed file, in the version that this release writes.
type Format struct {
	// Magic is the 8 bytes that every such file starts with.
	Magic   string
	Version uint32
}

// New returns the header and the cipher of a new file.
func (f Format) New(k Key, purpose string) ([]byte, Cipher) {
	salt := NewKey()
	header := binary.LittleEndian.AppendUint32([]byte(f.Magic), f.Version)
	return append(header, salt[:]...), k.derive(salt[:], purpose)
}

// Open returns the cipher of the file that starts with header. It fails with ErrNewer for a later
// version. A wrong key or purpose shows only when a record is opened.
func (f Format) Open(k Key, purpose string, header []byte) (Cipher, error) {
	if len(header) < HeaderSize || string(header[:magicSize]) != f.Magic {
		return Cipher{}, fmt.Errorf("%w: it does not start with %s", ErrDamaged, f.Magic)
	}
	if err := checkVersion(f.Magic, binary.LittleEndian.Uint32(header[magicSize:]), f.Version); err != nil {
		return Cipher{}, err
	}
	return k.derive(header[magicSize+versionSize:HeaderSize], purpose), nil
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

// A box has one byte for its version, a salt, and its value sealed with the counter 0.
const (
	boxVersion    = 1
	boxHeaderSize = 1 + saltSize
)

// Box seals one value. Unbox opens it only with the same key and purpose.
func (k Key) Box(purpose string, plain []byte) []byte {
	salt := NewKey()
	header := append([]byte{boxVersion}, salt[:]...)
	return k.derive(salt[:], purpose).Seal(header, 0, plain)
}

// Unbox returns the value in a box. It decrypts in place, so it overwrites box.
func (k Key) Unbox(purpose string, box []byte) ([]byte, error) {
	if len(box) < boxHeaderSize {
		return nil, fmt.Errorf("%w: a box is cut short", ErrDamaged)
	}
	if err := checkVersion("box", uint32(box[0]), boxVersion); err != nil {
		return nil, err
	}
	salt := box[1:boxHeaderSize]
	return k.derive(salt, purpose).Open(0, box[boxHeaderSize:])
}
