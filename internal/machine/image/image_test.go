package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestBuild(t *testing.T) {
	f := newFakeHost(t)
	if img, err := Cached(DefaultName, f.cache); img != nil || err != nil {
		t.Fatalf("an empty cache gave %v, %v", img, err)
	}
	var reports []Progress
	img := f.image(1, func(p Progress) { reports = append(reports, p) })

	var want []Progress
	for i, step := range steps {
		want = append(want, Progress{Step: step.name, Done: i, Total: len(steps)})
	}
	if !slices.Equal(reports, want) {
		t.Errorf("the progress was %v, want %v", reports, want)
	}
	for path, want := range map[string]string{img.Kernel: testKernel, img.RootFS: "packed\n"} {
		if got := string(must(os.ReadFile(path))); got != want {
			t.Errorf("%s holds %q, want %q", path, got, want)
		}
		if mode := must(os.Stat(path)).Mode(); mode&0o022 != 0 {
			t.Errorf("others can write %s: %v", path, mode)
		}
	}
	if img.Config.User != "root" || img.Config.WorkDir != "" {
		t.Errorf("commands run with %+v, want root in the user's home", img.Config)
	}
	initramfs(img, f.write("agent", "the agent"))
}

func TestACachedImageNeedsNoTools(t *testing.T) {
	f := newFakeHost(t)
	built := f.image(1, nil)
	f.path = nil
	cached := f.image(1, func(p Progress) { t.Errorf("reported %v", p) })
	if !reflect.DeepEqual(cached, built) {
		t.Errorf("got %+v, want %+v", cached, built)
	}
}

func TestADamagedImageIsBuiltAgain(t *testing.T) {
	f := newFakeHost(t)
	img := f.image(1, nil)
	manifest := filepath.Join(filepath.Dir(img.RootFS), manifestName)
	for i, damage := range []func() error{
		func() error { return os.Remove(img.RootFS) },
		func() error { return os.Remove(img.Kernel) },
		func() error { return os.RemoveAll(img.modules) },
		func() error { return os.Remove(manifest) },
		func() error { return os.Truncate(manifest, 5) },
	} {
		check(damage())
		before := img.ID
		if img = f.image(i+2, nil); img.ID == before {
			t.Errorf("damage %d: the new build has the old id", i)
		}
	}
}

// duringBuild builds the image, and calls do once while it holds the lock.
func (f *fakeHost) duringBuild(do func()) *Image {
	once := sync.OnceFunc(do)
	return f.image(1, func(Progress) { once() })
}

func TestConcurrentCallersShareOneBuild(t *testing.T) {
	f := newFakeHost(t)
	images, errs := make([]*Image, 4), make([]error, 4)
	var callers sync.WaitGroup
	built := f.duringBuild(func() {
		for i := range images {
			reports := make(chan Progress, len(steps)+1)
			callers.Go(func() {
				defer close(reports)
				images[i], errs[i] = f.host.image(t.Context(), defaultFlavor, f.cache, func(p Progress) { reports <- p })
			})
			if p := <-reports; !strings.HasPrefix(p.Step, "waiting") {
				t.Errorf("caller %d reported %v, want it to wait", i, p)
			}
		}
	})
	callers.Wait()
	for i, img := range images {
		if !reflect.DeepEqual(img, built) {
			t.Errorf("caller %d got %+v, %v; want %+v", i, img, errs[i], built)
		}
	}
}

// cancelAt asks for the image, and gives up when a step with that prefix begins.
func (f *fakeHost) cancelAt(step string) {
	f.t.Helper()
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	_, err := f.host.image(ctx, defaultFlavor, f.cache, func(p Progress) {
		if strings.HasPrefix(p.Step, step) {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		f.t.Errorf("got %v, want a cancellation", err)
	}
}

func TestACallerThatStopsWaitingLeavesTheBuildAlone(t *testing.T) {
	f := newFakeHost(t)
	f.duringBuild(func() { f.cancelAt("waiting") })
}

func TestCancellingEndsTheToolsChildren(t *testing.T) {
	f := newFakeHost(t)
	// The child has the cache's lock, so the next build would wait for a survivor.
	f.write("trouble", `trap '' TERM INT HUP; (echo "I: extracting archives"; exec tail -f /dev/null) & wait`)
	f.cancelAt("installing base")
	f.wantOnly(".lock")
	f.write("trouble", "")
	f.image(2, nil)
}

func TestAFailedBuildSaysWhyAndLeavesNothing(t *testing.T) {
	for _, c := range []struct{ name, trouble, want string }{
		{"the tool fails", `seq 100; printf 'E: no route' >&2; exit 25`, "exit status 25; its last lines:\n82\n"},
		{"its last line is unfinished", `printf 'E: no route' >&2; exit 1`, "\nE: no route"},
		{"the kernel is damaged", `echo junk >"$3/boot/vmlinuz-6.0-test"`, "not a bzImage"},
		{"there are two kernels", `mkdir "$3/usr/lib/modules/7.0"`, "found 2 kernels"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFakeHost(t)
			f.write("trouble", c.trouble)
			_, err := f.try()
			wantRefusal(t, err, api.CodeImageBuildFailed, c.want, f.cache)
			f.wantOnly(".lock")
			f.write("trouble", "")
			f.image(2, nil)
		})
	}
}

func TestAKilledBuildsRemainsAreRemoved(t *testing.T) {
	f := newFakeHost(t)
	dir, scratch := must(defaultFlavor.dir(f.cache)), filepath.Join(f.tempDir, "ramet-build-killed")
	check(os.MkdirAll(filepath.Join(dir+".partial", modulesName), 0o755))
	check(os.MkdirAll(filepath.Join(scratch, treeName, "usr"), 0o755))
	check(os.Symlink(scratch, dir+".scratch"))
	f.image(1, nil)
}

func TestAScratchNameThatBecameALinkIsNotFollowed(t *testing.T) {
	f := newFakeHost(t)
	dir, scratch := must(defaultFlavor.dir(f.cache)), filepath.Join(f.dir, "scratch")
	kept := f.write("other/tree/file", "")
	check(os.MkdirAll(filepath.Dir(dir), 0o755))
	check(os.Symlink(filepath.Join(f.dir, "other"), scratch))
	check(os.Symlink(scratch, dir+".scratch"))
	f.image(1, nil)
	if _, err := os.Stat(kept); err != nil {
		t.Error(err)
	}
}
