package pagefs

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/goleak"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		serveCalls()
		return
	}
	// The store's compressor makes a channel at first use, which may not belong
	// to a synctest bubble.
	s, err := store.Open(vfstest.New(), "/packs", seal.Key{}, store.NewCache(store.DefaultCacheBytes))
	if err == nil {
		_, err = s.NewWriter().WriteAll(store.Volume{}, []byte{1})
	}
	if err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const pageSize = store.PageSize

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func randomBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return data
}

func wantBytes(t tester, what string, got, want []byte) {
	t.Helper()
	if bytes.Equal(got, want) {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	t.Fatalf("%s: %d bytes, want %d, which differ from byte %d of page %d", what, len(got), len(want), at%pageSize, at/pageSize)
}

// harness is a store with one volume, none of which is cached, and a file system that is not
// mounted. The tests call its FUSE methods themselves.
type harness struct {
	t      tester
	host   *vfstest.FS
	store  *store.Store
	volume store.Volume
	files  *FS

	mu       sync.Mutex
	failures []error
}

func openStore(t tester, host *vfstest.FS) *store.Store {
	s, err := store.Open(host, "/packs", seal.Key{1}, store.NewCache(store.DefaultCacheBytes))
	must(t, err)
	return s
}

// newHarness makes a volume with the given number of pages, which starts with content.
func newHarness(t tester, pages int64, content []byte) *harness {
	r := &harness{t: t, host: vfstest.New(), files: &FS{files: newTable()}}
	r.files.files.Init(&fuse.Server{})
	s := openStore(t, r.host)
	w := s.NewWriter()
	e := w.Edit(store.Volume{Size: pages * pageSize})
	must(t, e.PutRun(0, content))
	var err error
	r.volume, err = e.Finish()
	must(t, err)
	must(t, w.Sync())
	w.Close()
	must(t, s.Close())
	r.store = openStore(t, r.host)
	return r
}

func (r *harness) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = append(r.failures, err)
}

func (r *harness) failed() []error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures
}

func (r *harness) disk() *Disk {
	d := r.files.Disk(r.store, r.volume, r.fail)
	r.t.Cleanup(d.Close)
	return d
}

func (r *harness) memory() *File {
	f := r.files.Memory(r.store, r.volume, r.fail)
	r.t.Cleanup(f.Close)
	return f
}

// refuse fails every op on the host's disk, until it is called with "".
func (r *harness) refuse(op string) {
	r.host.SetHook(func(tried, _ string) error {
		if tried == op {
			return vfstest.ErrInjected
		}
		return nil
	})
}

// durable returns what a volume holds after a loss of power.
func (r *harness) durable(v store.Volume) []byte {
	r.t.Helper()
	data, err := openStore(r.t, r.host.PowerLoss(0)).ReadAll(v)
	must(r.t, err)
	return data
}

// collect frees all but the roots and what is held, and reports whether any pack is left.
func (r *harness) collect(roots ...store.Volume) (packsLeft bool) {
	r.t.Helper()
	_, err := r.store.Collect(context.Background(), func() ([]store.Volume, error) { return roots, nil })
	must(r.t, err)
	for path := range r.host.Files() {
		packsLeft = packsLeft || strings.HasSuffix(path, ".pack")
	}
	return packsLeft
}

// finish takes a sealed cut through the steps that are left, but End.
func (r *harness) finish(c *Cut) (store.Volume, error) {
	w := r.store.NewWriter()
	defer w.Close()
	v, err := c.Write(w)
	if err == nil {
		err = w.Sync()
	}
	if err == nil {
		c.Keep()
	}
	return v, err
}

func (r *harness) commit(d *Disk) store.Volume {
	r.t.Helper()
	c := d.StartCut()
	defer c.End()
	c.Seal()
	v, err := r.finish(c)
	must(r.t, err)
	return v
}

func overlayPages(d *Disk) int {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.pagesUsed()
}
