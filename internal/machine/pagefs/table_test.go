package pagefs

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func header(f *File) fuse.InHeader { return fuse.InHeader{NodeId: f.file.id} }

func readRequest(f *File, off, size int) ([]byte, fuse.Status) {
	buf := make([]byte, size)
	result, status := f.table.Read(nil, &fuse.ReadIn{InHeader: header(f), Offset: uint64(off), Size: uint32(size)}, buf)
	if !status.Ok() {
		return nil, status
	}
	return result.Bytes(buf)
}

func known(f *File) bool {
	return f.table.Lookup(nil, &fuse.InHeader{NodeId: fuse.FUSE_ROOT_ID}, f.Name(), &fuse.EntryOut{}).Ok()
}

// storeReaders are the requests that read the store. Each returns the file, and
// makes the same change to want. A part of a page has to be read to be written.
var storeReaders = map[string]func(r *harness, want []byte) (*File, fuse.Status){
	"read memory": func(r *harness, want []byte) (*File, fuse.Status) { return readAll(r, r.memory(), want) },
	"read disk":   func(r *harness, want []byte) (*File, fuse.Status) { return readAll(r, r.disk().File, want) },
	"write": func(r *harness, want []byte) (*File, fuse.Status) {
		f, data := r.disk().File, randomBytes(9, 2*pageSize)
		copy(want[100:], data)
		_, status := f.table.Write(nil, &fuse.WriteIn{InHeader: header(f), Offset: 100}, data)
		return f, status
	},
	"zero": func(r *harness, want []byte) (*File, fuse.Status) {
		f := r.disk().File
		clear(want[100:][:2*pageSize])
		in := &fuse.FallocateIn{InHeader: header(f), Offset: 100, Length: 2 * pageSize, Mode: unix.FALLOC_FL_ZERO_RANGE}
		return f, f.table.Fallocate(nil, in)
	},
}

func readAll(r *harness, f *File, want []byte) (*File, fuse.Status) {
	got, status := readRequest(f, 0, len(want)+pageSize)
	if status.Ok() {
		wantBytes(r.t, "read", got, want)
	}
	return f, status
}

func TestFailedStoreReadIsRetried(t *testing.T) {
	for name, request := range storeReaders {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// Reads fail from the k-th on, one time fewer than there are tries.
				for k, reads := 1, 1; k <= reads; k++ {
					want := randomBytes(1, 4*pageSize)
					r := newHarness(t, 4, want)
					reads = 0
					r.host.SetHook(func(op, _ string) error {
						if op == "ReadAt" {
							reads++
							if reads >= k && reads < k+readTries-1 {
								return vfstest.ErrInjected
							}
						}
						return nil
					})
					f, status := request(r, want)
					r.refuse("")
					if _, after := readAll(r, f, want); !status.Ok() || !after.Ok() || r.failed() != nil || reads == 0 {
						t.Fatalf("read %d of %d failed: answered %v and then %v, and stopped the VM with %v",
							k, reads, status, after, r.failed())
					}
				}
			})
		})
	}
}

func TestLastingFailureStopsTheVMBeforeItIsAnswered(t *testing.T) {
	for name, request := range storeReaders {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				want := randomBytes(1, 4*pageSize)
				r := newHarness(t, 4, want)
				r.refuse("ReadAt")
				_, status := request(r, want)
				if failed := r.failed(); status != fuse.EIO || len(failed) != 1 || !errors.Is(failed[0], vfstest.ErrInjected) {
					t.Fatalf("answered %v, and stopped the VM with %v", status, failed)
				}
			})
		})
	}
}

func TestUnreadableMemoryStopsEveryVMOnIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newHarness(t, 1, randomBytes(1, pageSize))
		var stopped []string
		use := func(name string) *File {
			return r.files.Memory(r.store, r.volume, func(error) { stopped = append(stopped, name) })
		}
		a := use("a")
		use("b")
		use("ended").Close()
		r.refuse("ReadAt")
		readRequest(a, 0, pageSize)
		slices.Sort(stopped)
		if !slices.Equal(stopped, []string{"a", "b"}) {
			t.Fatalf("stopped %q", stopped)
		}
	})
}

func TestForksShareMemoryUntilTheLastEnds(t *testing.T) {
	content := randomBytes(1, pageSize)
	r := newHarness(t, 1, content)
	a, b := r.memory(), r.memory()
	if a.Name() != b.Name() {
		t.Fatalf("one volume is both %s and %s", a.Name(), b.Name())
	}
	a.Close()
	a.Close()
	r.collect()
	if _, status := readAll(r, b, content); !status.Ok() {
		t.Fatalf("the other fork's read: %v", status)
	}
	b.Close()
	if known(b) || len(b.table.memories) > 0 || r.collect() {
		t.Fatal("the file or its pages outlived the last fork")
	}
}

// The kernel says that a file is closed some time after its process has ended.
func TestFileLastsUntilTheKernelReleasesIt(t *testing.T) {
	f := newHarness(t, 1, nil).disk().File
	var out fuse.OpenOut
	if status := f.table.Open(nil, &fuse.OpenIn{InHeader: header(f)}, &out); !status.Ok() || out.OpenFlags&fuse.FOPEN_DIRECT_IO != 0 {
		t.Fatalf("open: %v, with flags %#x", status, out.OpenFlags)
	}
	f.Close()
	if _, status := readRequest(f, 0, pageSize); !status.Ok() {
		t.Fatalf("a late read ahead: %v", status)
	}
	f.table.Release(nil, &fuse.ReleaseIn{InHeader: header(f)})
	if known(f) {
		t.Fatal("the file outlived its release")
	}
}
