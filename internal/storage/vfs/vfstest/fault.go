package vfstest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
)

// ErrInjected is the failure that EachFailure causes.
var ErrInjected = errors.New("injected failure")

// EachFailure runs scenario on a new file system for every k, until it does
// fewer than k operations. First the k-th operation alone fails. Then it and all
// later ones do, as if the process had died there. SetHook(nil) ends the failures.
func EachFailure(t *testing.T, scenario func(t *testing.T, fsys *FS)) {
	for _, mode := range []string{"only", "from"} {
		for k, reached := int64(1), true; reached && !t.Failed(); k++ {
			var ops atomic.Int64
			fsys := New()
			fsys.SetHook(func(string, string) error {
				if n := ops.Add(1); n == k || (n > k && mode == "from") {
					return ErrInjected
				}
				return nil
			})
			t.Run(fmt.Sprintf("%s_%d", mode, k), func(t *testing.T) { scenario(t, fsys) })
			reached = ops.Load() >= k
		}
	}
}

// PowerLoss returns what a disk could hold if power failed now, and leaves m as
// it is. Seed 0 loses all that was not synced. Other seeds keep some changes to
// folders, and some of each file's new bytes, perhaps with a hole in them.
func (m *FS) PowerLoss(seed uint64) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	upTo := rand.New(rand.NewPCG(seed, 0)).IntN
	if seed == 0 {
		upTo = func(int) int { return 0 }
	}
	return &FS{root: m.root.survivor(upTo)}
}

func (n *node) survivor(upTo func(int) int) *node {
	if n.entries == nil {
		fresh := bytes.Clone(n.data[len(n.diskData):])
		if upTo(2) == 0 {
			fresh = fresh[:upTo(len(fresh)+1)]
		}
		if upTo(2) == 1 {
			hole := fresh[upTo(len(fresh)+1):]
			clear(hole[:upTo(len(hole)+1)])
		}
		data := slices.Concat(n.diskData, fresh)
		return &node{data: data, diskData: bytes.Clone(data)}
	}
	folder := newFolder()
	names := maps.Clone(n.entries)
	maps.Copy(names, n.diskEntries)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if child := []*node{n.diskEntries[name], n.entries[name]}[upTo(2)]; child != nil {
			folder.entries[name] = child.survivor(upTo)
		}
	}
	folder.diskEntries = maps.Clone(folder.entries)
	return folder
}
