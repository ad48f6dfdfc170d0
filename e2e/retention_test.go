package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// stored returns the bytes of pages and output that the org has in the store.
func (h *host) stored() int64 { return asJSON[api.Org](h, "org", "show").Used.StoredBytes }

func TestRetentionExpiresOldMachinesAndKeepsTagsAndOutput(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn", "--keep-last", "2")
	var commits []string
	for i := range 5 {
		commits = append(commits, h.step(b, fmt.Sprintf("head -c 3M /dev/urandom >/dev/shm/f; echo %d | tee /n", i)))
	}
	h.ok("tag", commits[1], "kept")
	got := asJSON[api.Collected](h, "gc")
	equal(t, fmt.Sprintf("%+v", got), got.Expired == 3 && got.Commits == 0 && got.FreedBytes > 4<<20, true)
	equal(t, "the log marks them", strings.Count(h.ok("log", b), "expired"), 3)
	equal(t, "the output", h.ok("replay", b), "0\n1\n2\n3\n4")
	for _, args := range [][]string{{"fork"}, {"fork", "--cold"}, {"restore"}, {"tag", "late"}, {"export", t.TempDir() + "/file"}} {
		h.refused(api.CodeCommitExpired, commits[2], args[0], append([]string{commits[2]}, args[1:]...)...)
	}
	fork := h.ok("fork", commits[3])
	equal(t, "a kept commit, and what its fork inherits", fmt.Sprint(h.sh(fork, "cat /n"), h.show(fork).KeepLast), "32")
	equal(t, "a tagged one", h.sh(h.ok("fork", "kept"), "cat /n"), "1")
	h.ok("check", "--read-data")
}

func TestSpaceComesBackAfterAGuestDeletesFiles(t *testing.T) {
	onlyInTestAll(t, slow)
	h := newFastHost(t)
	megabytes := int64(48)
	h.ok("volume", "create", "v")
	args := []string{"spawn", "--keep-last", "1", "--volume", "v:/d/v"}
	// Each VMM puts a part of so much memory at a higher address.
	if *soak || testing.Short() {
		args = append(args, "--memory", "4G")
	}
	b := h.ok(args...)
	// Files and a process that lie between the deleted pages. Half of the files are in a volume.
	h.sh(b, fmt.Sprintf(`cd /d
		for i in 1 2; do for at in . v; do head -c %dM /dev/urandom >$at/gone$i
		head -c 100K /dev/urandom | tee $at/kept$i >/dev/shm/kept$at$i; sync; done; done
		md5sum kept* v/kept* /dev/shm/kept* >sums
		mkfifo ask; (x=$(md5sum </d/kept1); read <ask; echo "$x" >answer) >/dev/null 2>&1 &`, megabytes/4))
	h.ok("gc")
	before := h.stored()
	h.sh(b, "rm /d/gone* /d/v/gone*")
	h.ok("gc")
	freed := before - h.stored()
	equal(t, fmt.Sprintf("%d bytes were freed", freed), freed > megabytes<<20*9/10, true)

	h.sh(b, "head -c 1M /dev/urandom >/d/new; md5sum /d/new >>/d/sums")
	const verify = `cd /d; sync; echo 3 >/proc/sys/vm/drop_caches
		md5sum --quiet -c sums && echo >ask && until [ -s answer ]; do sleep 0.1; done &&
		md5sum <kept1 | cmp answer && ! dmesg | grep -E 'BUG:|EXT4-fs error' && echo whole`
	equal(t, "a fork", h.sh(h.ok("fork", b), verify), "whole")
	equal(t, "the branch", h.sh(b, verify), "whole")
}

func TestUsageSaysWhatAReleaseFreesAndCollectionRunsByItself(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t, "RAMET_GC_INTERVAL=never")
	parent := h.ok("spawn")
	h.sh(parent, "head -c 8M /dev/urandom >/dev/shm/shared")
	fork := h.ok("fork", parent)
	h.sh(fork, "head -c 4M /dev/urandom >/dev/shm/own; head -c 2M /dev/urandom")
	h.ok("sleep", parent, fork)
	h.ok("gc")
	type line struct {
		Key   string
		Bytes int64 `json:"exclusive_bytes"`
	}
	frees := map[string]int64{}
	for _, l := range asJSON[struct{ Items []line }](h, "usage").Items {
		frees[l.Key] = l.Bytes
	}
	equal(t, fmt.Sprint("what is shared is in neither: ", frees), frees[parent] < 4<<20 && frees[fork] > 6<<20, true)
	before := h.stored()
	h.ok("release", fork)
	h.restart("RAMET_GC_INTERVAL=1s")
	eventually(t, "it is collected", func() bool { return before-h.stored() >= frees[fork] })
	h.refused(api.CodeNotFound, fork, "show", fork)
	h.ok("gc")
	equal(t, fmt.Sprint("foretold ", frees[fork], ", and freed ", before-h.stored()),
		before-h.stored() < frees[fork]*102/100, true)
}
