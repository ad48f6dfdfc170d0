package store

import (
	"crypto/hmac"
	"crypto/sha256"
	"hash"
	"sync"

	"github.com/ramet-vm/ramet/internal/seal"
)

// indexGeneration bounds the index: it remembers between one and two times as
// many pages, which is 2 to 4 GiB of them in about 50 MiB.
const indexGeneration = 1 << 19

// digest is a keyed hash of a page. No guest knows the key, so none can aim
// for a collision.
type digest [16]byte

// index finds pages that are already stored. It lives in memory only, and names
// only durable objects. None of them is freed while a Writer uses the index.
type index struct {
	hashes sync.Pool

	mu           sync.Mutex
	young, older map[digest]Ref
}

func newIndex() *index {
	key := seal.NewKey()
	x := &index{young: map[digest]Ref{}}
	x.hashes.New = func() any { return hmac.New(sha256.New, key[:]) }
	return x
}

func (x *index) digest(page []byte) digest {
	h := x.hashes.Get().(hash.Hash)
	defer x.hashes.Put(h)
	h.Reset()
	h.Write(page)
	return digest(h.Sum(nil))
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
