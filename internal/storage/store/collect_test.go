package store

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func TestCollectReturnsToTheBaseline(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	base, _ := blank(fanout+1).commit(t, s, pages{0: noise(1), fanout: noise(2)})
	must(t, s.Close())
	baseline := fsys.Size()

	fsys = vfstest.New()
	s = open(t, fsys)
	base, _ = blank(base.Pages()).commit(t, s, base.pages)
	im := base
	for i := range 20 {
		im, _ = im.commit(t, s, pages{0: touched(im.page(0), i), int64(i + 1): noise(uint64(i + 10))})
		if i == 10 { // so that some share the base's pack, and some do not
			s.finishActive()
		}
	}
	s.finishActive()
	before := fsys.Size()
	// Nodes hold a random pack number, so their compressed size varies a little.
	if freed := collect(t, s, base); freed != before-fsys.Size() || fsys.Size() > baseline+32 {
		t.Errorf("freed %d of %d bytes and left %d, want %d left", freed, before, fsys.Size(), baseline)
	}
	verifyStored(t, fsys, base)
	if freed := collect(t, s, base); freed != 0 {
		t.Errorf("a second collection freed %d bytes", freed)
	}
}

func TestCollectKeepsTheBaseOfAPatchButNotItsChildren(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	old, _ := blank(2).commit(t, s, pages{0: noise(1), 1: noise(2)})
	im, _ := old.commit(t, s, pages{0: touched(noise(1), 0), 1: noise(3)})
	// The old root is first met as a base, and must still be walked.
	if freed := collect(t, s, im, old); freed != 0 {
		t.Errorf("freed %d bytes with both volumes alive", freed)
	}
	if freed := collect(t, s, im); freed < PageSize || freed > 2*PageSize {
		t.Errorf("freed %d bytes, want one page", freed)
	}
	verifyStored(t, fsys, im)
}

func TestCollectFreesNothingUnlessItKnowsAllThatLives(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	im, _ := blank(1).commit(t, s, pages{0: prose(1)})
	blank(1).commit(t, s, pages{0: noise(1)})
	must(t, s.Close())
	path, whole := onlyFile(t, fsys)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	refuses := func(ctx context.Context, pack []byte, roots func() ([]Volume, error), want error) {
		t.Helper()
		fsys.Put(path, pack)
		before := fsys.Files()
		if _, err := open(t, fsys).Collect(ctx, roots); !errors.Is(err, want) || !reflect.DeepEqual(fsys.Files(), before) {
			t.Errorf("got %v, want %v and no change", err, want)
		}
	}
	refuses(t.Context(), touched(whole, 8), rootsOf(im), seal.ErrNewer)
	refuses(t.Context(), touched(whole, seal.HeaderSize+lengthSize), rootsOf(im), seal.ErrDamaged)
	refuses(t.Context(), whole, func() ([]Volume, error) { return nil, vfstest.ErrInjected }, vfstest.ErrInjected)
	refuses(cancelled, whole, rootsOf(im), context.Canceled)
}

func TestCollectLeavesOtherFilesAlone(t *testing.T) {
	fsys := vfstest.New()
	for _, name := range []string{"README", "cafe", "1.pack", "00000000000a.pack.bak"} {
		fsys.Put(testDir+"/"+name, []byte("mine"))
	}
	if freed := collect(t, open(t, fsys)); freed != 0 {
		t.Errorf("left only %q", fsys.Files())
	}
}

// A fork holds a commit whose row is then deleted, before the roots are read.
func TestCollectKeepsARootThatBecomesAHold(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	im, _ := blank(1).commit(t, s, pages{0: noise(1)})
	_, err := s.Collect(t.Context(), func() ([]Volume, error) {
		s.Hold(im.Volume)
		return nil, nil
	})
	must(t, err)
	verifyStored(t, fsys, im)
}

// A commit's row is inserted just too late for the roots, and its hold ends.
func TestCollectKeepsAHoldThatBecomesARoot(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	im, _ := blank(1).commit(t, s, pages{0: noise(1)})
	h := s.Hold(im.Volume)
	_, err := s.Collect(t.Context(), func() ([]Volume, error) {
		h.Release()
		return nil, nil
	})
	must(t, err)
	verifyStored(t, fsys, im)
}

func TestCollectWaitsForOldWritersAndHoldsUpNoNewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := vfstest.New()
		s := open(t, fsys)
		blank(2).commit(t, s, pages{0: noise(1), 1: noise(2)}) // garbage, which deduplication knows
		slow := s.NewWriter()
		_, err := blank(1).write(slow, pages{0: noise(3)}) // garbage that it will know after Sync
		must(t, err)

		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		start := func(ctx context.Context) {
			go func() {
				_, err := s.Collect(ctx, rootsOf())
				done <- err
			}()
			synctest.Wait()
		}
		start(ctx)
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Fatalf("a cancelled collection returned %v", err)
		}

		start(t.Context())
		kept, err := blank(1).write(slow, pages{0: noise(1)})
		must(t, errors.Join(err, slow.Sync()))
		s.Hold(kept.Volume)
		late := s.NewWriter()
		defer late.Close()
		unheld, err := blank(2).write(late, pages{0: noise(2), 1: noise(3)})
		must(t, errors.Join(err, late.Sync()))
		slow.Close()
		must(t, <-done)
		verifyStored(t, fsys, kept, unheld)
	})
}

// Each worker is a branch: it commits, reads, and passes its volume back and
// forth between a hold and a root. All draw on the same few pages.
func TestCollectBesideWritersAndReaders(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	var mu sync.Mutex
	roots := slices.Repeat([]image{blank(fanout + 2)}, 3)
	setRoot := func(i int, im image) {
		mu.Lock()
		defer mu.Unlock()
		roots[i] = im
	}
	var workers errgroup.Group
	committed := make(chan struct{}, 1)
	for i, im := range slices.Clone(roots) {
		workers.Go(func() (err error) {
			for step := 0; step < 60 && err == nil; step++ {
				h := s.Hold(im.Volume)
				setRoot(i, blank(1))
				w := s.NewWriter()
				im, err = im.write(w, pages{0: touched(im.page(0), step), 1: noise(uint64(step % 7)), fanout: prose(uint64(step % 5))})
				err = errors.Join(err, w.Sync())
				h.Move(im.Volume)
				w.Close()
				select {
				case committed <- struct{}{}:
				default:
				}
				err = errors.Join(err, verifyUncached(s, im))
				setRoot(i, im)
				h.Release()
			}
			return err
		})
	}
	var collector errgroup.Group
	collector.Go(func() error {
		for range committed {
			_, err := s.Collect(t.Context(), func() ([]Volume, error) {
				mu.Lock()
				defer mu.Unlock()
				return rootsOf(roots...)()
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	err := workers.Wait()
	close(committed)
	must(t, errors.Join(err, collector.Wait()))
	verifyStored(t, fsys, roots...)
}

func verifyUncached(s *Store, im image) error {
	s.pages.Purge()
	s.nodes.Purge()
	return im.verify(s)
}
