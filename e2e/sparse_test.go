package e2e

import (
	"bytes"
	"testing"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestCopiesKeepHoles(t *testing.T) {
	h := newHost(t)
	dir := t.TempDir()
	b := h.ok("spawn")
	// The file is ten times as long as the guest's disk.
	local(t, dir, `mkdir src; echo head >src/holes; echo middle | dd of=src/holes bs=1M seek=60000 status=none
		truncate -s 100G src/holes`)
	const describe = `stat -c %s holes; [ $(stat -c %b holes) -lt 2048 ] && echo sparse
		head -c 5 holes; dd if=holes bs=1M skip=60000 count=1 status=none | head -c 7`
	const want = "107374182400\nsparse\nhead\nmiddle"

	h.ok("cp", dir+"/src", b+":/srv")
	equal(t, "a folder, into a machine", h.sh(b, "cd /srv/src; "+describe+"; mv holes gone"), want)
	h.ok("cp", b+"~1:/srv/src/holes", dir+"/past/")
	equal(t, "a file, out of a past commit", local(t, dir+"/past", describe), want)

	_, err := h.client.WriteFile(t.Context(), b, "/zeros", bytes.NewReader(make([]byte, 8<<20)), ramet.KeepMode)
	check(t, err)
	equal(t, "zeros that came as plain bytes", h.sh(b, "stat -c '%s %b' /zeros"), "8388608 0")
}
