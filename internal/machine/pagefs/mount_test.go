package pagefs

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/storage/store"

	"github.com/ramet-vm/ramet/api"
)

const (
	punchHole = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	zeroRange = unix.FALLOC_FL_ZERO_RANGE
)

// mountRig returns a rig that the kernel knows of, and where it was mounted.
func mountRig(t *testing.T, content []byte) (*harness, string) {
	if err := Check(); err != nil {
		t.Skip(err)
	}
	r, at := newHarness(t, int64(len(content)/pageSize), content), filepath.Join(t.TempDir(), "mnt")
	var err error
	r.files, err = Mount(t.Context(), at)
	must(t, err)
	t.Cleanup(func() { must(t, r.files.Close()) })
	return r, at
}

func openInChild(t *testing.T, r *harness, f *File) *child {
	c := startChild(t, r.files)
	c.do(call{Op: "open", Name: f.Name(), Flags: unix.O_RDWR})
	return c
}

func TestMemoryFileOpensForWritingAndRefusesTruncateAndFallocate(t *testing.T) {
	content := randomBytes(1, 8*pageSize)
	r, _ := mountRig(t, content)
	f := r.memory()
	c := openInChild(t, r, f)
	c.wantFile(content)
	for _, refused := range []struct {
		errno unix.Errno
		call
	}{
		{unix.EPERM, call{Op: "truncate"}},
		{unix.EPERM, call{Op: "truncate", Size: 9 * pageSize}},
		{unix.EROFS, call{Op: "fallocate", Size: 9 * pageSize}},
		{unix.EROFS, call{Op: "fallocate", Flags: punchHole, Size: pageSize}},
		{unix.EROFS, call{Op: "fallocate", Flags: zeroRange, Size: pageSize}},
	} {
		c.want(refused.errno, refused.call)
		c.wantFile(content)
	}
	startChild(t, r.files).want(unix.EPERM, call{Op: "open", Name: f.Name(), Flags: unix.O_RDWR | unix.O_TRUNC})
	c.wantFile(content)
	if failed := r.failed(); failed != nil {
		t.Errorf("the VM was stopped with %v", failed)
	}
}

func TestWriteToMemoryIsRefusedAndReachesNoLivingFork(t *testing.T) {
	content := randomBytes(1, 8*pageSize)
	for name, write := range map[string]call{
		"a page":       {Op: "write", Data: randomBytes(2, pageSize)},
		"part of one":  {Op: "write", Off: pageSize + 5, Data: []byte("part")},
		"past the end": {Op: "write", Off: 8 * pageSize, Data: []byte("more")},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := mountRig(t, content)
			openInChild(t, r, r.memory()).wantFile(content)
			openInChild(t, r, r.memory()).want(unix.EROFS, write)
			if failed := r.failed(); !slices.Equal(failed, []error{errMemoryWritten, errMemoryWritten}) {
				t.Errorf("the two VMs were stopped with %v", failed)
			}
			openInChild(t, r, r.memory()).wantFile(content)
		})
	}
}

func TestForksDoNotSeeEachOthersMemory(t *testing.T) {
	content := randomBytes(1, 8*pageSize)
	r, _ := mountRig(t, content)
	a, b := openInChild(t, r, r.memory()), openInChild(t, r, r.memory())
	a.do(call{Op: "map", Size: 8 * pageSize})
	b.do(call{Op: "map", Size: 8 * pageSize})
	wantBytes(t, "a fork's memory", b.do(call{Op: "load"}), content)

	changed := bytes.Clone(content)
	copy(changed[pageSize-2:], "mine")
	a.do(call{Op: "store", Off: pageSize - 2, Data: []byte("mine")})
	wantBytes(t, "the writer's memory", a.do(call{Op: "load"}), changed)
	wantBytes(t, "the other's memory", b.do(call{Op: "load"}), content)
	b.wantFile(content)
}

func TestDiskFileTakesWritesAndFallocate(t *testing.T) {
	const size = 600 * pageSize
	content := randomBytes(1, size)
	r, _ := mountRig(t, content)
	d, fork := r.disk(), r.disk()
	c, want := openInChild(t, r, d.File), bytes.Clone(content)
	c.wantFile(want)
	for _, change := range []call{
		{Op: "write", Off: 512, Data: randomBytes(2, 300*pageSize)}, // more than one request
		{Op: "write", Off: size - 3, Data: []byte("end")},
		{Op: "fallocate", Flags: punchHole, Off: 1000, Size: 3 * pageSize},
		{Op: "fallocate", Flags: zeroRange, Off: 290 * pageSize, Size: 20 * pageSize},
		{Op: "fallocate", Flags: zeroRange | unix.FALLOC_FL_KEEP_SIZE, Off: size - 512, Size: 510},
		{Op: "fallocate", Size: size},
		{Op: "sync"},
	} {
		c.do(change)
		copy(want[change.Off:], change.Data)
		if change.Flags != 0 {
			clear(want[change.Off:][:change.Size])
		}
		c.wantFile(want)
	}
	c.want(unix.ENOSPC, call{Op: "write", Off: size, Data: []byte("more")})
	c.want(unix.ENOSPC, call{Op: "fallocate", Size: size + 1})
	c.want(unix.EPERM, call{Op: "truncate"})
	wantBytes(t, "the commit", r.durable(r.commit(d)), want)
	c.wantFile(want)
	openInChild(t, r, fork.File).wantFile(content)
}

func TestFilesAreReachedOnlyByNameAndThroughTheCache(t *testing.T) {
	r, at := mountRig(t, randomBytes(1, pageSize))
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	must(t, err)
	if bytes.Contains(mounts, []byte(at)) {
		t.Errorf("%s is still a mount", at)
	}
	ended := r.disk()
	ended.Close()
	c := startChild(t, r.files)
	c.want(unix.ENOENT, call{Op: "open", Name: ended.Name()})
	c.want(unix.ENOENT, call{Op: "open", Name: "disk-"})
	c.want(unix.EINVAL, call{Op: "open", Name: r.disk().Name(), Flags: unix.O_RDWR | unix.O_DIRECT})
}

func TestCheckSaysWhatTheHostLacks(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	device := filepath.Join(dir, "fuse")
	for _, step := range []struct {
		want   api.Code
		create string
	}{{api.CodeMissingTool, filepath.Join(dir, mountTool)}, {api.CodeHostUnsupported, device}} {
		if err := check(device); api.CodeOf(err) != step.want {
			t.Errorf("without %s: %v, want %s", step.create, err, step.want)
		}
		must(t, os.WriteFile(step.create, nil, 0o700))
	}
	must(t, check(device))
}

func TestAReplacedRangeLeavesTheKernelsCacheAndOtherWritesStay(t *testing.T) {
	content := randomBytes(1, 8*pageSize)
	r, _ := mountRig(t, content)
	d := r.disk()
	c := openInChild(t, r, d.File)
	c.do(call{Op: "read", Size: int64(len(content))})
	copy(content[pageSize:], randomBytes(2, 2*pageSize))
	c.do(call{Op: "write", Off: pageSize, Data: content[pageSize : 3*pageSize]})

	replacement := randomBytes(3, 2*pageSize)
	must(t, d.Replace(2*pageSize, 2*pageSize, func(w *store.Writer, disk store.Volume) (store.Volume, error) {
		e := w.Edit(disk)
		must(t, e.PutRun(2, replacement))
		return e.Finish()
	}))
	copy(content[2*pageSize:], replacement)
	c.wantFile(content)
}
