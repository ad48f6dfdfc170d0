package store

import (
	"errors"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

// A history goes on through the failure as a daemon would, and may lose power
// after any step. No volume that Sync reported may then be harmed.
func TestSyncedVolumesSurviveEveryFailure(t *testing.T) {
	vfstest.EachFailure(t, func(t *testing.T, fsys *vfstest.FS) {
		var s *Store
		roots := []image{blank(2 * fanout)}
		reopen := func() (err error) {
			if s != nil {
				err = s.Close()
			}
			var openErr error
			s, openErr = Open(fsys, testDir, testKey, NewCache(0))
			return errors.Join(err, openErr)
		}
		commit := func(changes pages) func() error {
			return func() error {
				w := s.NewWriter()
				defer w.Close()
				next, err := roots[len(roots)-1].write(w, changes)
				if err == nil {
					err = w.Sync()
				}
				if err == nil {
					roots = append(roots, next)
				}
				return err
			}
		}
		keepNewest := func() error {
			roots = roots[len(roots)-1:]
			_, err := s.Collect(t.Context(), rootsOf(roots...))
			return err
		}
		var seed uint64
		for _, step := range []func() error{
			commit(pages{0: noise(1), 1: noise(2), fanout: prose(1)}),
			commit(pages{0: touched(noise(1), 5), 1: noise(3), 2: noise(2)}),
			keepNewest, // compacts a pack
			commit(pages{2: noise(4)}),
			reopen,
			commit(pages{0: noise(5), 1: noise(6), 2: noise(7), fanout: make([]byte, PageSize)}),
			keepNewest, // deletes one
		} {
			for range 2 {
				var err error
				if s == nil {
					err = reopen()
				}
				if err == nil {
					err = step()
				}
				if err == nil {
					break
				}
				if !errors.Is(err, vfstest.ErrInjected) {
					t.Fatal(err)
				}
			}
			seed++
			verifyStored(t, fsys.PowerLoss(seed%2*seed), roots...)
		}

		// The store that comes back takes writes, and can free all the debris.
		after := fsys.PowerLoss(seed + 1)
		recovered := open(t, after)
		im, _ := roots[len(roots)-1].commit(t, recovered, pages{3: noise(8)})
		collect(t, recovered, im)
		verifyStored(t, after.PowerLoss(0), im)
		collect(t, recovered)
		if after.Size() != 0 {
			t.Fatalf("%d bytes cannot be freed", after.Size())
		}

		if s != nil {
			_ = s.Close()
		}
		if n := fsys.OpenFiles(); n != 0 {
			t.Fatalf("%d files are left open", n)
		}
	})
}

func TestAFailedSyncFailsEveryWriterThatItCovered(t *testing.T) {
	fsys := vfstest.New()
	s := open(t, fsys)
	writers := []*Writer{s.NewWriter(), s.NewWriter()}
	for i, w := range writers {
		defer w.Close()
		_, err := blank(1).write(w, pages{0: noise(uint64(i))})
		must(t, err)
	}
	fsys.SetHook(func(string, string) error { return vfstest.ErrInjected })
	for i, w := range writers {
		if err := w.Sync(); !errors.Is(err, vfstest.ErrInjected) {
			t.Errorf("writer %d: %v", i, err)
		}
		fsys.SetHook(nil)
	}
	im, _ := blank(1).commit(t, s, pages{0: noise(1)})
	verifyStored(t, fsys.PowerLoss(0), im)
}
