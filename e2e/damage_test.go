package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// flip changes one bit in the middle of the largest file under dir that the seed lacks.
func (h *host) flip(dir string) {
	var path string
	var largest []byte
	eachFile(h.T, filepath.Join(h.home, "orgs", "default", dir), func(p string, data []byte) {
		if _, err := os.Stat(filepath.Join(seed, p[len(h.home):])); err != nil && len(data) > len(largest) {
			path = p
			largest = data
		}
	})
	largest[len(largest)/2] ^= 4
	check(h, os.WriteFile(path, largest, 0o600))
}

// affected returns the commits that a check names.
func (h *host) affected(args ...string) (commits []string) {
	for _, d := range asJSON[api.Inspection](h, "check", args...).Damage {
		commits = append(commits, d.Commits...)
	}
	return commits
}

func TestAFlippedBitNamesItsCommitsAndSparesTheOthers(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	good := h.step(b, "echo good | tee /f")
	h.sh(b, "head -c 16M /dev/urandom >/dev/shm/f")
	h.ok("stop")
	log := asJSON[[]api.Commit](h, "log", b)
	h.ok("check", "--read-data")
	h.flip("packs")

	equal(t, "the affected commits", fmt.Sprint(h.affected("--read-data")), fmt.Sprint([]string{log[2].ID, log[3].ID}))
	r := h.ramet("check", "--read-data")
	equal(t, fmt.Sprint(r), r.code == 1 && strings.Contains(r.stdout, log[2].ID), true)
	h.refused(api.CodeStoreDamaged, log[3].ID, "exec", b, "--", "md5sum /dev/shm/f")
	folder := t.TempDir()
	has(t, h.ramet("export", b, folder+"/file").stderr, "ramet check")
	equal(t, "files that a failed export left", len(must(os.ReadDir(folder))), 0)
	restored := h.ok("restore", good)
	equal(t, "an earlier commit", h.sh(restored, "cat /f"), "good")
	h.ok("release", b)
	h.ok("gc")
	h.ok("check", "--read-data")

	printed := asJSON[api.Commit](h, "commit", restored)
	h.sh(restored, "head -c 1M /dev/urandom")
	loud := h.show(restored).Head
	h.ok("stop")
	h.flip("output")
	equal(t, "the commit whose output is affected", fmt.Sprint(h.affected("--read-data")), fmt.Sprint([]string{loud}))
	has(t, h.ramet("replay", loud).stderr, string(api.CodeStoreDamaged))
	h.ok("replay", printed.ID+"^")

	h.ok("stop")
	for _, path := range must(filepath.Glob(filepath.Join(h.home, "orgs/default/packs/*"))) {
		if _, err := os.Stat(filepath.Join(seed, path[len(h.home):])); err != nil {
			check(t, os.Remove(path))
		}
	}
	equal(t, "lost packs show in the structure", slices.Contains(h.affected(), good), true)
}
