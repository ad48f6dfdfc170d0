package e2e

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// openCatalog opens the catalog of a home whose daemon is stopped. The caller closes it.
func (h *host) openCatalog() *catalog.Catalog {
	text, err := os.ReadFile(filepath.Join(h.home, "master.key"))
	check(h, err)
	_, digits, _ := strings.Cut(strings.Fields(string(text))[0], ":")
	key, err := hex.DecodeString(digits)
	check(h, err)
	rows, err := catalog.OpenSQLite(h.Context(), filepath.Join(h.home, "catalog.db"), seal.Key(key))
	check(h, err)
	return rows
}

// forge gives a branch a new head, which is the same machine as if another host
// had committed it.
func (h *host) forge(branch string, change func(*api.Fingerprint)) {
	h.ok("stop")
	defer h.start()
	ctx := h.Context()
	rows := h.openCatalog()
	defer func() { check(h, rows.Close()) }()
	org, err := rows.Org(ctx, "default")
	check(h, err)
	row, err := org.Branch(ctx, branch)
	check(h, err)
	c, err := org.Commit(ctx, row.Head)
	check(h, err)
	c.Parent = c.ID
	c.ID = catalog.CommitID.New()
	c.Depth++
	change(&c.Fingerprint)
	row.Head = c.ID
	check(h, org.Apply(ctx, catalog.Update{Branch: row, Commit: &c}))
}

func TestACommitFromAnotherCPUIsRefusedAndStaysReadable(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn")
	h.sh(b, "echo printed")
	h.forge(b, func(fp *api.Fingerprint) { fp.CPU = "another-cpu" })
	h.refused(api.CodeIncompatibleCommit, "another-cpu", "fork", b)
	h.refused(api.CodeIncompatibleCommit, "another-cpu", "exec", b, "--", "true")
	equal(t, "output", h.ok("replay", b), "printed")
	equal(t, "commits", len(asJSON[[]api.Commit](h, "log", b)), 4)
	h.ok("release", b)
}

func TestAColdForkHasTheUnsyncedFilesAndNoMemory(t *testing.T) {
	h := newFastHost(t)
	b := h.ok("spawn", "--label", "k=v")
	h.sh(b, "echo 0 >/proc/sys/vm/dirty_writeback_centisecs; echo printed; echo unsynced >/f; : >/dev/shm/f")
	h.ok("exec", b, "--detach", "--", "read </dev/ptmx")
	source := h.ok("commit", b)

	forks := asJSON[[]api.Branch](h, "fork", source, "--cold", "-n", "2")
	for _, fork := range forks {
		equal(t, "inherited output", h.ok("replay", fork.ID), "printed")
		equal(t, "files", h.sh(fork.ID, "echo $(</f) /dev/shm/*; echo changed >/f"), "unsynced /dev/shm/*")
		equal(t, "running commands", len(asJSON[[]api.Exec](h, "ps", fork.ID)), 0)
		boot := asJSON[api.Commit](h, "show", fork.Head)
		equal(t, "its first commit", fmt.Sprint(boot.Kind, *boot.Parent, fork.Labels),
			fmt.Sprint(api.KindBoot, source, map[string]string{"k": "v"}))
	}
	equal(t, "VMs, with no copy left", len(h.vmms()), 3)
	equal(t, "the source", h.show(b).Head+h.sh(b, "echo $(</f) /dev/shm/*; echo still writes >/f"),
		source+"unsynced /dev/shm/f")
}

func TestAColdForkHasExactlyTheFilesOfItsCommitBesideABusyWriter(t *testing.T) {
	onlyInTestAll(t, slow)
	h := newFastHost(t)
	b := h.ok("spawn")
	h.ok("exec", b, "--detach", "--", "while :; do echo $((++n)); done >/count")
	h.sh(b, "until [ -s /count ]; do :; done")
	source := h.ok("commit", b)
	h.ok("suspend", b)
	want := len(h.ok("cat", source+":/count")) + len("\n")
	equal(t, "the size of the writer's file", h.sh(h.ok("fork", source, "--cold"), "wc -c </count"), fmt.Sprint(want))
}

func TestAColdForkOfWhatCannotBeWokenNeedsConsent(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	h.sh(b, "echo 0 >/proc/sys/vm/dirty_writeback_centisecs; echo synced >/kept; sync; echo unsynced >/lost")
	h.forge(b, func(fp *api.Fingerprint) { fp.CPU = "another-cpu" })
	h.refused(api.CodeDataLoss, "without a sync", "fork", b, "--cold")
	h.refused(api.CodeInvalidRequest, "cold", "fork", b, "--allow-data-loss")
	equal(t, "branches", len(asJSON[[]api.Branch](h, "ls")), 1)

	r := h.ramet("fork", b, "--cold", "--allow-data-loss")
	equal(t, r.stderr, strings.Contains(r.stderr, "without unsynced writes"), true)
	fork := strings.TrimSpace(r.stdout)
	h.ok("release", b)
	h.ok("hibernate", fork)
	h.ok("gc")
	equal(t, "files", h.sh(fork, "cat /kept /lost 2>/dev/null; true"), "synced")
}

// Each VMM after the first is one that a host has moved on from.
func TestCommitsStayWithTheirVMMAndMoveByAColdFork(t *testing.T) {
	firecrackers := filepath.SplitList(os.Getenv("RAMET_FIRECRACKER"))
	if len(firecrackers) == 0 {
		t.Skip("RAMET_FIRECRACKER names no Firecracker")
	}
	h := newHost(t)
	first := asJSON[api.Status](h, "status")
	b := h.ok("spawn")
	h.sh(b, "echo unsynced >/f")
	ranOn := func(branch string) string {
		equal(t, "the file", h.sh(branch, "echo $(</f)"), "unsynced")
		fp := asJSON[api.Commit](h, "show", h.show(branch).Head).Fingerprint
		h.ok("hibernate", branch)
		return fp.VMM + " " + fp.Version
	}

	next := []string{"RAMET_DRIVER=qemu"}
	if len(firecrackers) > 1 {
		h.restart("RAMET_FIRECRACKER=" + firecrackers[1])
		if asJSON[api.Status](h, "status").VMMVersion != first.VMMVersion && h.ramet("resume", b).code != 0 {
			h.refused(api.CodeIncompatibleCommit, "snapshot-", "resume", b)
		}
		next = []string{"RAMET_DRIVER=auto", "RAMET_FIRECRACKER=" + firecrackers[1] + ":" + firecrackers[0]}
	}
	h.restart(next...)
	now := asJSON[api.Status](h, "status")
	equal(t, "a wake", ranOn(b), first.Driver+" "+first.VMMVersion)
	equal(t, "a cold fork", ranOn(h.ok("fork", b, "--cold")), now.Driver+" "+now.VMMVersion)
}
