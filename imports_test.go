package ramet_test

import (
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/ramet-vm/ramet/"

// order lists the packages, of which each may import only those before it. An entry that ends in /...
// also covers the folders inside it that have no entry of their own. docs/internals/architecture.md
// explains the layers.
var order = strings.Fields(`
	api
	internal/textfile internal/plaintext internal/sparse/... internal/folder internal/folder/folderwire
	sdk/...
	internal/quantity internal/sshkey internal/pki internal/relay internal/testenv

	internal/storage/vfs internal/storage/seal
	internal/storage/store internal/storage/output internal/storage/catalog
	internal/storage/bucket internal/storage/bundle internal/storage/ext4

	internal/guest/guestproto internal/guest/...

	internal/machine/vm/... internal/machine/pagefs internal/machine/network/sniff internal/machine/network/scrub
	internal/machine/network internal/machine/trust internal/machine/guestlink
	internal/machine/desktop/... internal/machine/image/... internal/machine/freeze internal/machine/slots
	internal/machine

	internal/engine/branch
	internal/engine/workers internal/engine/namelock internal/engine/caller internal/engine/fault
	internal/engine/validate internal/engine/sizing internal/engine/vmhost
	internal/engine/admission internal/engine/idempotency internal/engine/lent
	internal/engine/repo
	internal/engine/tenant/...
	internal/engine/boot
	internal/engine/volumes
	internal/engine/record
	internal/engine/runner
	internal/engine/access internal/engine/foldersync
	internal/engine/history
	internal/engine/build/tree internal/engine/build/dockerfile internal/engine/build/workshop internal/engine/build
	internal/engine

	internal/fleet/lease internal/fleet/peer internal/fleet internal/fleet/jobs

	web
	internal/frontend/sshd internal/frontend/httpapi internal/frontend/e2b internal/frontend/mcp

	internal/daemon internal/bench internal/cli
	cmd/...

	internal/storage/vfs/vfstest internal/storage/storagetest
	internal/engine/fault/faulttest internal/engine/repo/repotest internal/engine/lent/lenttest internal/engine/enginetest
	e2e/... examples/...
`)

// barred lists what a package may not import, although that comes earlier in the order.
var barred = []struct{ pkg, reason, imports string }{
	{"internal/guest", "it runs inside a machine", "internal/storage"},
	{"internal/machine/vm", "a driver knows no commit", "internal/storage/store internal/storage/output internal/storage/catalog"},
	{"internal/engine/branch", "it is a pure function", "context crypto io log math/rand net os sync syscall internal"},
	{"internal/engine/repo", "it starts no VM", "internal/engine/vmhost"},
	{"internal/engine/record", "it starts no VM", "internal/engine/vmhost internal/engine/boot internal/machine"},
	{"internal/frontend", "a front end goes through the engine", "internal/storage internal/machine"},
	{"internal/frontend/mcp", "it goes through the SDK", "internal/engine internal/fleet"},
	{"internal/cli", "it goes through the SDK", "internal/engine internal/fleet " +
		"internal/storage/store internal/storage/output internal/storage/catalog " +
		"internal/machine/vm internal/machine/pagefs internal/machine/guestlink"},
}

func within(pkg, dir string) bool { return strings.HasPrefix(pkg+"/", dir+"/") }

// place returns a package's index in order, or -1.
func place(pkg string) int {
	if i := slices.Index(order, pkg); i >= 0 {
		return i
	}
	for dir := pkg; dir != "."; dir = path.Dir(dir) {
		if i := slices.Index(order, dir+"/..."); i >= 0 {
			return i
		}
	}
	return -1
}

func TestImports(t *testing.T) {
	for _, file := range sourceFiles(t) {
		if file.isTest() {
			continue
		}
		if place(file.pkg()) < 0 {
			t.Errorf("%s: add its package to order", file.path)
			continue
		}
		for _, spec := range file.syntax.Imports {
			checkImport(t, file, strings.Trim(spec.Path.Value, `"`))
		}
	}
}

func checkImport(t *testing.T, file sourceFile, imported string) {
	imported, ours := strings.CutPrefix(imported, module)
	if ours && place(imported) > place(file.pkg()) {
		t.Errorf("%s imports %s, which comes later in the order", file.path, imported)
	}
	for _, rule := range barred {
		isBarred := slices.ContainsFunc(strings.Fields(rule.imports), func(dir string) bool { return within(imported, dir) })
		if within(file.pkg(), rule.pkg) && isBarred {
			t.Errorf("%s must not import %s, since %s", file.path, imported, rule.reason)
		}
	}
}

// What differs in a fleet is behind runner.Ownership and the other seams.
func TestTheRunnerKnowsNoFleet(t *testing.T) {
	read := 0
	for _, file := range sourceFiles(t) {
		if file.pkg() != "internal/engine/runner" {
			continue
		}
		read++
		if strings.Contains(strings.ToLower(file.text), "fleet") {
			t.Errorf("%s speaks of a fleet", file.path)
		}
	}
	if read == 0 {
		t.Error("the runner has no files")
	}
}
