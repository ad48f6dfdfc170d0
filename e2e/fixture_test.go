package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

// describe returns all that an export holds, with a digest for each commit's pages.
func describe(t *testing.T, export io.Reader) string {
	pages := must(store.Open(vfstest.New(), "/packs", seal.Key{}, store.NewCache(0)))
	r := must(bundle.NewReader(export))
	defer r.Close()
	text := fmt.Sprintln(r.Name, r.Labels, r.Env, r.Image.Name, r.Network.Mode)
	check(t, r.Frames(func(f api.Frame) error {
		text += fmt.Sprintf("%d %s %s %q\n", f.Seq, f.Stream, f.ExecID, f.Data)
		return nil
	}))
	for _, c := range must(r.Commits(pages, func(bundle.Commit) error { return nil })) {
		sum := sha256.New()
		for _, v := range c.Volumes() {
			check(t, pages.Diff(t.Context(), store.Volume{}, v, func(first, _ int64, data []byte) error {
				_, err := sum.Write(append(fmt.Append(nil, v.Size, first), data...))
				return err
			}))
		}
		text += fmt.Sprintf("%s %s %q %v %d expired=%t %x\n", c.ID, c.Kind, c.Invocation.Command, c.Tags, c.CreatedAt.Unix(), c.Expired, sum.Sum(nil)[:16])
	}
	return text
}

// Each folder of testdata is what one release stored. None may change. Their machines
// are a few pages that no VMM can load, since a real one is hundreds of megabytes.
func TestWhatEarlierReleasesStoredStillOpens(t *testing.T) {
	heavy(t)
	dirs := must(filepath.Glob("testdata/release-*"))
	equal(t, "there are fixtures", len(dirs) > 0, true)
	for _, dir := range dirs {
		want := string(must(os.ReadFile(dir + "/dev.txt")))
		exported := func(h *host) string {
			r := h.ramet("export", "dev", "-")
			equal(t, r.stderr, r.code, 0)
			return describe(t, strings.NewReader(r.stdout))
		}
		h := (&host{T: t, program: plain}).another()
		check(t, os.CopyFS(h.home, os.DirFS(dir+"/home")))
		h.ok("check", "--read-data")
		equal(t, "nothing is garbage", asJSON[api.Collected](h, "gc"), api.Collected{})
		equal(t, dir, exported(h), want)
		equal(t, "retention", h.show("dev").KeepLast, 2)
		has(t, h.ok("secret", "ls"), "TOKEN")
		has(t, h.ok("key", "ls", "--org", "other"), "key-")
		equal(t, "a quota", asJSON[[]api.Org](h, "org", "ls")[1].Quotas.VCPU, 3)

		fresh := h.another()
		fresh.ok("import", dir+"/dev.ramet")
		equal(t, dir+", imported", exported(fresh), want)
	}
}
