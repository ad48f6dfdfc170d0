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

// EachFailure makes each operation of a scenario fail in turn. It runs the scenario on a new file
// system for k = 1, 2 and so on, until a run does fewer than k operations. In a first series of runs,
// only the k-th operation fails. In a second, all later operations fail too, as if the process had
// died there. A scenario ends the failures with SetHook(nil).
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
	choose := rand.New(rand.NewPCG(seed, 0)).IntN
	if seed == 0 {
		choose = func(int) int { return 0 }
	}
	return &FS{root: m.root.afterPowerLoss(choose)}
}

// afterPowerLoss returns what could be left of a file or a folder. choose picks a number below its
// argument, and picking 0 each time loses all that was not synced.
func (n *node) afterPowerLoss(choose func(int) int) *node {
	if n.isFile() {
		unsynced := bytes.Clone(n.data[len(n.diskData):])
		if cutShort := choose(2) == 0; cutShort {
			unsynced = unsynced[:choose(len(unsynced)+1)]
		}
		if hasHole := choose(2) == 1; hasHole {
			hole := unsynced[choose(len(unsynced)+1):]
			clear(hole[:choose(len(hole)+1)])
		}
		data := slices.Concat(n.diskData, unsynced)
		return &node{data: data, diskData: bytes.Clone(data)}
	}
	folder := newFolder()
	names := maps.Clone(n.entries)
	maps.Copy(names, n.diskEntries)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		child := n.diskEntries[name]
		if changeSurvives := choose(2) == 1; changeSurvives {
			child = n.entries[name]
		}
		if child != nil {
			folder.entries[name] = child.afterPowerLoss(choose)
		}
	}
	folder.diskEntries = maps.Clone(folder.entries)
	return folder
}
