package e2e

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/seal"
)

// forge gives a branch a new head, which is the same machine as if another host
// had committed it.
func (h *host) forge(branch string, change func(*api.Fingerprint)) {
	h.ok("stop")
	defer h.start()
	ctx := h.Context()
	text, err := os.ReadFile(filepath.Join(h.home, "master.key"))
	check(h, err)
	_, digits, _ := strings.Cut(strings.TrimSpace(string(text)), ":")
	key, err := hex.DecodeString(digits)
	check(h, err)
	rows, err := catalog.OpenSQLite(ctx, filepath.Join(h.home, "catalog.db"), seal.Key(key))
	check(h, err)
	defer func() { check(h, rows.Close()) }()
	org, err := rows.Org(ctx, "default")
	check(h, err)
	row, err := org.Branch(ctx, branch)
	check(h, err)
	c, err := org.Commit(ctx, row.Head)
	check(h, err)
	c.ID, c.Parent, c.Depth = catalog.CommitID.New(), c.ID, c.Depth+1
	change(&c.Fingerprint)
	row.Head = c.ID
	check(h, org.Apply(ctx, catalog.Update{Branch: row, Commit: &c}))
}

func TestACommitFromAnotherCPUIsRefusedAndStaysReadable(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	h.sh(b, "echo printed")
	h.forge(b, func(fp *api.Fingerprint) { fp.CPU = "another-cpu" })
	h.refused(api.CodeIncompatibleCommit, "another-cpu", "fork", b)
	h.refused(api.CodeIncompatibleCommit, "another-cpu", "exec", b, "--", "true")
	equal(t, "output", h.ok("replay", b), "printed")
	equal(t, "commits", len(asJSON[[]api.Commit](h, "log", b)), 4)
	h.ok("release", b)
}
