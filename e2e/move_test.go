package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestAnExportOpensInAnotherHomeAndOrg(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	parent := h.ok("spawn", "--env", "V=inherited")
	h.sh(parent, "echo one | tee /f; mkfifo /go")
	h.ok("tag", parent, "early")
	b := h.ok("fork", parent, "--name", "dev")
	h.ok("resize", b, "--memory", "2304M", "--disk", "21G")
	h.ok("exec", b, "--detach", "--", "x=in-memory; read </go; echo $x >/g")
	h.sh(b, "echo two >&2; echo two >>/f")
	file := filepath.Join(t.TempDir(), "dev.ramet")
	h.ok("export", "dev", file)
	story := func(h *host, ref string) (text string) {
		for _, c := range asJSON[[]api.Commit](h, "log", ref) {
			text += fmt.Sprintln(c.ID, c.Kind, c.Command, c.Tags, c.CreatedAt, c.Shape, h.ramet("replay", c.ID))
		}
		return text + h.ok("--json", "replay", ref)
	}
	const goOn = "echo >/go; until [ -s /g ]; do sleep 0.1; done; echo $V $(</f) $(</g)"

	there := h.another()
	imported := asJSON[api.Branch](there, "import", file)
	equal(t, "the branch", fmt.Sprint(imported.Name, " ", imported.State), "dev hibernated")
	equal(t, "its history", story(there, "dev"), story(h, "dev"))
	there.ok("gc")
	equal(t, "its machine", there.sh("dev", goOn), "inherited one two in-memory")
	equal(t, "an earlier one", there.sh(there.ok("fork", "early"), "cat /f"), "one")

	there.ok("org", "create", "other")
	org := *there
	org.env = []string{"RAMET_ORG=other"}
	whole := must(os.Open(file))
	defer whole.Close()
	cut := org.feed(io.NewSectionReader(whole, 0, 3<<20), "import", "-")
	has(t, cut.stderr, "cut short")
	org.ok("gc")
	equal(t, "what that left", fmt.Sprint(org.ok("--json", "ls"), org.stored()), "[]0")
	// The rest is only for the soak, since each import stores the whole image.
	if !*soak {
		return
	}
	again := asJSON[api.Branch](&org, "import", file, "--name", "copy")
	equal(t, "ids are new where they are taken", again.Head != imported.Head, true)
	equal(t, "in another org", org.sh("copy", goOn), "inherited one two in-memory")
	org.refused(api.CodeNameTaken, "copy", "import", file, "--name", "copy")
}

func TestABackupOfABusyDaemonRestores(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn", "--name", "dev")
	h.ok("org", "create", "other")
	before := h.step(b, "echo 0 | tee /f")
	key := filepath.Join(t.TempDir(), "ramet.key")
	h.ok("save-key", key)
	var busy sync.WaitGroup
	file := filepath.Join(t.TempDir(), "home.tar")
	done := make(chan struct{})
	for _, args := range [][]string{{"exec", b, "--", "echo $RANDOM | tee -a /f"}, {"gc"}} {
		busy.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					equal(t, args[0], h.ramet(args...).code, 0)
				}
			}
		})
	}
	eventually(t, "it is busy", func() bool { return h.show(b).Head != before })
	r := h.ramet("backup", file)
	close(done)
	busy.Wait()
	equal(t, fmt.Sprint(r), r.code, 0)

	restored := h.another()
	restored.ok("restore-backup", file, "--key", key)
	restored.ok("check", "--read-data")
	has(t, restored.ok("org", "ls"), "other")
	var printed []string
	for _, c := range asJSON[[]api.Commit](restored, "log", "dev", "--kind", "exec") {
		printed = append(printed, restored.ok("replay", c.ID))
	}
	equal(t, "the file is as its commits say",
		len(printed) > 1 && restored.sh("dev", "cat /f") == strings.Join(printed, "\n"), true)
}
