package bucket_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/storagetest"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a folder in a real S3, behind a proxy that can fail.
type world struct {
	*testing.T
	at bucket.Location
	// fault, if it is set, is asked about each request. It may return a status to answer with, before or after S3 has acted.
	fault *atomic.Pointer[func(*http.Request) (before, after int)]
}

func (w world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) fails(want, err error) {
	w.Helper()
	if !errors.Is(err, want) && (api.CodeOf(want) == "" || api.CodeOf(err) != api.CodeOf(want)) {
		w.Fatalf("got the error %v, want %v", err, want)
	}
}

var errAway = &api.Error{Code: api.CodeStoreUnavailable}

func (w world) fail(fault func(*http.Request) (before, after int)) (mend func()) {
	w.fault.Store(&fault)
	return func() { w.fault.Store(nil) }
}

func refuseAll(*http.Request) (before, after int) { return http.StatusForbidden, 0 }

func (w world) host(cfg bucket.Config) *bucket.Bucket {
	cfg.Client, cfg.Spool, cfg.Dir, cfg.Log = must(bucket.NewClient(w.at)), vfs.OS{}, cmp.Or(cfg.Dir, w.TempDir()), slog.New(slog.DiscardHandler)
	if cfg.Fence == nil {
		cfg.Fence = func() error { return nil }
	}
	b := must(bucket.Open(w.Context(), cfg))
	w.Cleanup(func() { _, _ = b.Close(), cfg.Client.Close() }) // a test may have closed it
	return b
}

func random(n int) []byte {
	data := make([]byte, n)
	rand.Read(data)
	return data
}

func write(b *bucket.Bucket, name string, data []byte) error {
	f := must(vfs.CreateWith(b, name, data))
	return errors.Join(f.Sync(), f.Close())
}

func (w world) has(b *bucket.Bucket, name string, want []byte) {
	w.Helper()
	f, err := b.Open(name)
	w.check(err)
	got := make([]byte, must(vfs.Size(f)))
	for off := 0; off < len(got); off += 50000 {
		must(f.ReadAt(got[off:min(off+50000, len(got))], int64(off)))
	}
	if !bytes.Equal(got, want) {
		w.Fatalf("%s has other bytes: %d, for %d", name, len(got), len(want))
	}
}

func TestOnS3(t *testing.T) {
	server := storagetest.StartS3(t, storagetest.Loopback)
	for name, test := range map[string]func(world){
		"a read fetches only its blocks":    aReadFetchesOnlyItsBlocks,
		"the cache is bounded":              theCacheIsBounded,
		"a name is taken once":              aNameIsTakenOnce,
		"a lost reply is no conflict":       aLostReplyIsNoConflict,
		"a fenced host writes nothing":      aFencedHostWritesNothing,
		"an outage is typed":                anOutageIsTyped,
		"later uploads outlast the process": laterUploadsOutlastTheProcess,
		"a folder is marked once":           aFolderIsMarkedOnce,
	} {
		t.Run(name, func(t *testing.T) {
			w := world{t, server.Folder(), new(atomic.Pointer[func(*http.Request) (int, int)])}
			proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(w.at.Endpoint)))
			front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				var before, after int
				if fault := w.fault.Load(); fault != nil {
					before, after = (*fault)(r)
				}
				if before+after == 0 {
					proxy.ServeHTTP(rw, r)
					return
				} else if after != 0 {
					proxy.ServeHTTP(httptest.NewRecorder(), r)
				}
				rw.WriteHeader(before + after)
			}))
			t.Cleanup(front.Close)
			w.at.Endpoint = front.URL
			test(w)
		})
	}
}

func aReadFetchesOnlyItsBlocks(w world) {
	writer, reader, data := w.host(bucket.Config{}), w.host(bucket.Config{}), random(8<<20+5)
	w.check(write(writer, "a/f", data))
	w.has(writer, "a/f", data)
	if writer.Traffic().Reads != 0 {
		w.Errorf("the writer reads its own file from S3: %+v", writer.Traffic())
	}
	f, part := must(reader.Open("a/f")), make([]byte, 4096)
	for range 2 {
		must(f.ReadAt(part, 5<<20))
	}
	if got := reader.Traffic(); !bytes.Equal(part, data[5<<20:][:4096]) || got.Reads != 2 || got.ReadBytes != 96<<10 {
		w.Errorf("an open and one block took %+v", got)
	}
	w.has(reader, "a/f", data)
	if reader.Traffic().Reads > 32 || reader.Traffic().ReadBytes != int64(len(data)) {
		w.Errorf("a read from end to end took %+v", reader.Traffic())
	}
	writer.Evict("a")
	w.has(writer, "a/f", data)
	if writer.Traffic().ReadBytes != int64(len(data)) {
		w.Errorf("what was forgotten took %+v", writer.Traffic())
	}
	_, err := reader.Open("a/none")
	w.fails(fs.ErrNotExist, err)
}

func theCacheIsBounded(w world) {
	b, data := w.host(bucket.Config{CacheBytes: bucket.MinCacheBytes}), random(bucket.MinCacheBytes+4<<20)
	w.check(write(b, "f", data))
	w.has(b, "f", data)
	if b.Traffic().ReadBytes < 4<<20 {
		w.Errorf("more than the cache holds was read with %+v", b.Traffic())
	}
	for _, fd := range must(os.ReadDir("/proc/self/fd")) {
		path := "/proc/self/fd/" + fd.Name()
		if target, _ := os.Readlink(path); strings.Contains(target, "the_cache_is_bounded") {
			if size := must(os.Stat(path)).Size(); size > bucket.MinCacheBytes {
				w.Errorf("the cache has %d bytes", size)
			}
			return
		}
	}
	w.Error("the cache was not found")
}

func aNameIsTakenOnce(w world) {
	one, two, first, second := w.host(bucket.Config{}), w.host(bucket.Config{}), random(100), random(100)
	w.check(errors.Join(write(one, "p.pack", first), write(one, "s.log", first), write(two, "s.log", second)))
	w.fails(fs.ErrExist, write(two, "p.pack", second))
	w.has(w.host(bucket.Config{}), "p.pack", first)
	w.has(w.host(bucket.Config{}), "s.log", second)
}

func aLostReplyIsNoConflict(w world) {
	var puts atomic.Int64
	w.fail(func(r *http.Request) (before, after int) {
		if r.Method == http.MethodPut && puts.Add(1) == 1 {
			after = http.StatusBadGateway
		}
		return 0, after
	})
	data := random(100)
	w.check(write(w.host(bucket.Config{}), "p.pack", data))
	if puts.Load() != 2 {
		w.Errorf("it was sent %d times", puts.Load())
	}
	w.has(w.host(bucket.Config{}), "p.pack", data)
}

func aFencedHostWritesNothing(w world) {
	var lost atomic.Bool
	fenced, owner, data := errors.New("fenced"), w.host(bucket.Config{}), random(100)
	b := w.host(bucket.Config{Fence: func() error { return map[bool]error{true: fenced}[lost.Load()] }})
	w.check(write(owner, "1.log", data))
	w.fail(func(*http.Request) (before, after int) {
		lost.Store(true) // while its request is under way
		return 0, 0
	})
	w.fails(fs.ErrExist, write(b, "1.log", random(100)))
	lost.Store(false)
	w.fails(fenced, write(b, "2.log", data))
	w.fails(fenced, b.Remove("1.log"))
	w.has(w.host(bucket.Config{}), "1.log", data)
}

func anOutageIsTyped(w world) {
	dir, data := w.TempDir(), random(200<<10)
	b := w.host(bucket.Config{Dir: dir})
	w.check(write(w.host(bucket.Config{}), "d/f", data))
	f := must(b.Open("d/f"))
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusForbidden} {
		mend := w.fail(func(*http.Request) (before, after int) { return status, 0 })
		_, err := f.ReadAt(make([]byte, 1), 100<<10)
		w.fails(errAway, err)
		_, err = b.List("d")
		w.fails(errAway, err)
		w.fails(errAway, write(b, "d/g", data))
		mend()
	}
	w.has(b, "d/f", data)
	if len(must(os.ReadDir(dir))) > 0 || !slices.Equal(must(b.List("d")), []string{"f"}) {
		w.Error("a write that failed has left something")
	}
	w.at.URL = "s3://no-such-bucket/x"
	_, err := w.host(bucket.Config{}).Open("d/f")
	w.fails(errAway, err) // and no missing file, which would pass for damage
}

func laterUploadsOutlastTheProcess(w world) {
	cfg, data := bucket.Config{Dir: w.TempDir(), UploadLater: true, Keep: func(name string) bool { return name != "d/2.log" }}, random(100)
	b, mend := w.host(cfg), w.fail(refuseAll)
	w.check(errors.Join(write(b, "d/1.log", data), write(b, "d/2.log", data), write(b, "d/p.pack", data)))
	must(vfs.CreateWith(b, "d/unsynced", data))
	w.has(b, "d/p.pack", data)
	w.fails(errAway, b.Flush(w.Context()))
	w.check(b.Close())
	mend()
	w.check(w.host(cfg).Flush(w.Context()))
	other := w.host(bucket.Config{})
	if names := must(other.List("d")); !slices.Equal(names, []string{"1.log", "p.pack"}) || len(must(os.ReadDir(cfg.Dir))) > 0 {
		w.Errorf("S3 has %v, and the spool %v", names, must(os.ReadDir(cfg.Dir)))
	}
	w.has(other, "d/p.pack", data)
}

func aFolderIsMarkedOnce(w world) {
	c := must(bucket.NewClient(w.at))
	defer c.Close()
	if got := must(c.ClaimFolder(w.Context(), "mark", "one")) + must(c.ClaimFolder(w.Context(), "mark", "two")); got != "oneone" {
		w.Errorf("got %q", got)
	}
	w.fail(func(r *http.Request) (before, after int) {
		return 0, map[bool]int{true: http.StatusOK}[r.Method == http.MethodPut]
	})
	_, err := c.ClaimFolder(w.Context(), "other", "one")
	w.fails(&api.Error{Code: api.CodeStoreRefused}, err)
}

func TestABadLocationIsRefusedBeforeAnyRequest(t *testing.T) {
	for cause, l := range map[string]bucket.Location{
		"of the form":      {URL: "https://bucket/x", Key: "k", Secret: "s"},
		"s3://BUCKET":      {URL: "s3://key:secret@bucket", Key: "k", Secret: "s"},
		"AWS_ENDPOINT_URL": {URL: "s3://bucket", Endpoint: "localhost:9000"},
		"no keys":          {URL: "s3://bucket", Endpoint: "http://localhost:9000"},
		"plain HTTP":       {URL: "s3://bucket", Endpoint: "http://s3.example:9000", Key: "k", Secret: "s"},
	} {
		if _, err := bucket.NewClient(l); api.CodeOf(err) != api.CodeInvalidRequest || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: %v", l, err)
		}
	}
}
