package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestAHomeHoldsNoPlaintextOfAMachine(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	marker := rand.Text()
	b := h.ok("spawn", "--env", "V="+marker)
	// Amid random bytes it would pass through compression as it is.
	data := make([]byte, 8192)
	rand.Read(data)
	copy(data[1000:], marker)
	equal(t, "exit code", h.feed(bytes.NewReader(data), "exec", b, "-i", "--", "tee /f /dev/shm/f; sync; : "+marker).code, 0)
	h.ok("commit", b, "-m", marker)
	// These two fail with errors that name the marker.
	h.ramet("exec", b, "--cwd", "/"+marker, "--", "true")
	h.ramet("files", "rm", b+":/"+marker)
	h.ok("exec", b, "--detach", "--", "echo "+marker+"; sleep 4242")
	search := func() {
		eachFile(t, h.home, func(path string, data []byte) { equal(t, path, bytes.Contains(data, []byte(marker)), false) })
	}
	search()
	h.crash()
	search()
	equal(t, "read back", h.sh(b, "cat /f /dev/shm/f | grep -ac $V"), "2")
	h.ok("stop")
	search()
}

// digests returns the hash of each file under a folder of the home, except the daemon's log.
func (h *host) digests(dir string) map[string][32]byte {
	sums := map[string][32]byte{}
	eachFile(h.T, filepath.Join(h.home, dir), func(path string, data []byte) {
		if filepath.Base(path) != ramet.LogName {
			sums[path] = sha256.Sum256(data)
		}
	})
	return sums
}

func TestTheMasterKeyMovesOutAndRotatesWithoutAnyPageRewritten(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn")
	h.sh(b, "echo kept >/f")
	h.ok("org", "create", "other")
	h.ok("stop")
	outside := filepath.Join(t.TempDir(), "key")
	h.env = []string{"RAMET_MASTER_KEY_FILE=" + outside}
	h.refused(api.CodeStoreRefused, "still has a master.key", "ls")
	check(t, os.Rename(filepath.Join(h.home, "master.key"), outside))

	pages := h.digests("orgs")
	equal(t, "the rotation", asJSON[api.Rotation](h, "rotate-key"), api.Rotation{KeyFile: outside, OlderKeys: 1})
	h.crash()
	h.ok("stop")
	equal(t, "pages and output are as they were", maps.Equal(h.digests("orgs"), pages), true)
	keys := strings.Fields(string(must(os.ReadFile(outside))))

	whole := h.digests(".")
	check(t, os.WriteFile(outside, []byte(keys[1]), 0o600))
	h.refused(api.CodeStoreRefused, "master key", "ls")
	check(t, os.Remove(outside))
	h.refused(api.CodeStoreRefused, "master key", "ls")
	equal(t, "a home that refuses a key is untouched", maps.Equal(h.digests("."), whole), true)

	// By hand, as where the file is read-only, or as after a crash in a rotation.
	byHand := strings.Repeat("5a", len(seal.Key{})) + "\r\n"
	check(t, os.WriteFile(outside, []byte(byHand+keys[0]), 0o600))
	h.start()
	check(t, os.WriteFile(outside, []byte(byHand), 0o600))
	h.crash()
	equal(t, "under the last key alone", h.sh(b, "cat /f"), "kept")
}
