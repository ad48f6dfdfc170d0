package store

import (
	"crypto/aes"
	"crypto/cipher"
	"sync"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// indexGeneration bounds the index, which remembers between one and two times this many pages.
// That is 2 to 4 GiB of pages, in about 50 MiB of memory.
const indexGeneration = 1 << 19

// digest is the GMAC of a page, which is ten times as fast as SHA-256 on a CPU without
// instructions for SHA. Two pages collide with a chance of 2^-120 for as long as the key is
// unknown. Digests would give the key away, so they never leave memory.
type digest [16]byte

// index finds pages that are already stored, so that a Writer can refer to them instead of storing
// them again. It lives only in memory, and names only durable objects. None of those is freed
// while a Writer uses the index. It is safe for concurrent use.
type index struct {
	gmac    cipher.AEAD
	similar similarPages

	// mu guards the two generations. When current is full, it becomes previous, and the old
	// previous is forgotten.
	mu                sync.Mutex
	current, previous map[digest]Ref
}

func newIndex() *index {
	key := seal.NewKey()
	// Neither call fails for a key of this size.
	block, _ := aes.NewCipher(key[:])
	gmac, _ := cipher.NewGCM(block)
	return &index{gmac: gmac, current: map[digest]Ref{}}
}

var zeroNonce [12]byte

func (x *index) digest(page []byte) (d digest) {
	x.gmac.Seal(d[:0], zeroNonce[:], nil, page)
	return d
}

// find returns the page with a digest, or 0 if it knows none.
func (x *index) find(d digest) Ref {
	x.mu.Lock()
	defer x.mu.Unlock()
	if ref := x.current[d]; ref != 0 {
		return ref
	}
	return x.previous[d]
}

func (x *index) add(d digest, ref Ref) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.current) >= indexGeneration {
		x.previous = x.current
		x.current = map[digest]Ref{}
	}
	x.current[d] = ref
}
