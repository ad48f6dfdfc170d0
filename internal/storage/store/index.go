package store

import (
	"crypto/aes"
	"crypto/cipher"
	"sync"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// indexGeneration bounds the index: it remembers between one and two times as
// many pages, which is 2 to 4 GiB of them in about 50 MiB.
const indexGeneration = 1 << 19

// digest is the GMAC of a page, which is ten times as fast as SHA-256 on a CPU
// without instructions for that. Two pages collide with a chance of 2^-120 for as
// long as the key is unknown. Digests would give it away, so they never leave memory.
type digest [16]byte

// index finds pages that are already stored. It lives in memory only, and names
// only durable objects. None of them is freed while a Writer uses the index.
type index struct {
	gmac cipher.AEAD
	like likenesses

	mu           sync.Mutex
	young, older map[digest]Ref
}

func newIndex() *index {
	key := seal.NewKey()
	block, _ := aes.NewCipher(key[:]) // neither fails for a key of this size
	gmac, _ := cipher.NewGCM(block)
	return &index{gmac: gmac, young: map[digest]Ref{}}
}

var zeroNonce [12]byte

func (x *index) digest(page []byte) (d digest) {
	x.gmac.Seal(d[:0], zeroNonce[:], nil, page)
	return d
}

// find returns 0 for a page that it does not know.
func (x *index) find(d digest) Ref {
	x.mu.Lock()
	defer x.mu.Unlock()
	if ref := x.young[d]; ref != 0 {
		return ref
	}
	return x.older[d]
}

func (x *index) add(d digest, ref Ref) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.young) >= indexGeneration {
		x.young, x.older = map[digest]Ref{}, x.young
	}
	x.young[d] = ref
}
