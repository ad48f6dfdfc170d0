package pagefs

import (
	"bytes"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

// background runs f in a bubble, and returns once it has ended or waits.
func background(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	synctest.Wait()
	return done
}

func wantWaiting(t *testing.T, what string, done <-chan error) {
	t.Helper()
	if len(done) > 0 {
		t.Errorf("%s did not wait", what)
	}
}

func wantPage(t *testing.T, d *Disk, number int64, want []byte) {
	t.Helper()
	got := make([]byte, pageSize)
	must(t, d.read(got, number*pageSize))
	wantBytes(t, "the page", got, want)
}

func TestFullOverlayHoldsUpWrites(t *testing.T) {
	first, last := randomBytes(1, pageSize), randomBytes(2, pageSize)
	full := bytes.Repeat(first, maxPages)
	ways := map[string]func(t *testing.T, r *harness, d *Disk, write <-chan error){
		"until the host has room": func(t *testing.T, r *harness, d *Disk, write <-chan error) {
			r.refuse("")
			must(t, <-write)
			if n := overlayPages(d); n != 1 {
				t.Errorf("the overlay holds %d pages, want only the last", n)
			}
		},
		"until a commit": func(t *testing.T, r *harness, d *Disk, write <-chan error) {
			c := d.StartCut()
			defer c.End()
			r.refuse("")
			c.Seal()
			_, err := r.finish(c)
			must(t, err)
			must(t, <-write)
		},
		"except during a pause": func(t *testing.T, _ *harness, d *Disk, write <-chan error) {
			must(t, d.Drain(func() error { return <-write }))
			next := background(func() error { return d.zero(pageSize, pageSize) })
			wantWaiting(t, "zeroing after the pause", next)
			d.Abandon()
			must(t, <-next)
		},
		"until the VM is to be killed": func(t *testing.T, _ *harness, d *Disk, write <-chan error) {
			d.Abandon()
			must(t, <-write)
			must(t, d.Drain(func() error { return nil }))
			must(t, d.write(last, pageSize))
		},
	}
	for name, release := range ways {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newHarness(t, maxPages+1, nil)
				d := r.disk()
				r.refuse("Write")
				must(t, d.write(full, 0))
				write := background(func() error { return d.write(last, maxPages*pageSize) })
				wantWaiting(t, "the write", write)
				wantPage(t, d, 0, first)

				release(t, r, d, write)
				wantPage(t, d, 0, first)
				wantPage(t, d, maxPages-1, first)
				wantPage(t, d, maxPages, last)
			})
		})
	}
}

func TestNextCommitCountsWhatWasSpilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newHarness(t, spillPages, nil)
		d := r.disk()
		spilled := func() int64 {
			synctest.Wait()
			c := d.StartCut()
			defer c.End()
			return d.Spilled()
		}
		must(t, d.write(bytes.Repeat(randomBytes(1, pageSize), spillPages-1), pageSize))
		if n := spilled(); n != 0 {
			t.Fatalf("%d bytes were spilled below the mark", n)
		}
		must(t, d.write(randomBytes(2, pageSize), 0))
		if n := spilled(); n < 2*pageSize || overlayPages(d) != 0 {
			t.Fatalf("%d bytes were spilled and %d pages left; want two pages' bytes, and none", n, overlayPages(d))
		}
		r.commit(d)
		if n := spilled(); n != 0 {
			t.Fatalf("%d bytes would be counted by a second commit", n)
		}
	})
}

func TestFailedCutsLeaveNoWeightlessLayers(t *testing.T) {
	d := newHarness(t, 1, nil).disk()
	const cuts = 10
	for range cuts {
		must(t, d.zero(0, pageSize))
		c := d.StartCut()
		c.Seal()
		c.End()
	}
	if n := overlayPages(d); n < cuts {
		t.Fatalf("%d layers weigh %d pages", cuts, n)
	}
}

func TestCommitSurvivesTheDeathOfItsVM(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		content := randomBytes(1, 4*pageSize)
		r := newHarness(t, 4, content)
		d := r.disk()
		c := d.StartCut()
		c.Seal()
		closed := background(func() error { d.Close(); return nil })
		r.collect()
		v, err := r.finish(c)
		c.End()
		must(t, errors.Join(err, <-closed))
		wantBytes(t, "the commit", r.durable(v), content)
		if r.collect() {
			t.Error("the closed disk still holds its pages")
		}
	})
}

func TestClosedDiskCannotBeCut(t *testing.T) {
	r := newHarness(t, 1, randomBytes(1, pageSize))
	d := r.disk()
	d.Close()
	c := d.StartCut()
	defer c.End()
	c.Seal()
	if v, err := r.finish(c); !errors.Is(err, errClosed) {
		t.Fatalf("got %+v, %v", v, err)
	}
}

// Each writer fills its own run of pages with 1s, then 2s, and so on. The runs
// start and end inside pages that they share.
func TestCutsSeeEachWriteWholeOrNotAtAll(t *testing.T) {
	const writers, rounds, pages, run = 3, 200, 8, 10000
	r := newHarness(t, pages, nil)
	d := r.disk()
	var writing sync.WaitGroup
	defer writing.Wait()
	tick := make(chan struct{})
	for i := range int64(writers) {
		writing.Go(func() {
			for round := range rounds {
				if err := d.write(bytes.Repeat([]byte{byte(round + 1)}, run), i*run); err != nil {
					t.Error(err)
				}
				if round%20 == 0 {
					tick <- struct{}{}
				}
			}
		})
	}
	var commits []store.Volume
	for range writers * rounds / 20 {
		<-tick
		commits = append(commits, r.commit(d))
		r.collect(commits...)
	}
	writing.Wait()
	var seen [writers]byte
	for _, v := range append(commits, r.commit(d)) {
		data := r.durable(v)
		for i := range seen {
			seen[i] = max(seen[i], data[i*run])
			wantBytes(t, "a writer's run", data[i*run:][:run], bytes.Repeat(seen[i:i+1], run))
		}
	}
	wantBytes(t, "the last rounds", seen[:], bytes.Repeat([]byte{rounds}, writers))
}
