package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// outside runs a program that finds the host's daemon through RAMET_HOME and RAMET_BIN, as a user's
// program does. The program must succeed, and outside returns what it printed.
func (h *host) outside(argv ...string) string {
	h.Helper()
	return local(h.T, ".", `export RAMET_HOME=$1 RAMET_BIN=$2; shift 2; "$@"`, append([]string{h.home, plain}, argv...)...)
}

// Each example checks its own claims.
func TestTheSDKExamples(t *testing.T) {
	onlyInTestAll(t, "needs the SDKs, which `make sdks` builds")
	heavy(t)
	t.Parallel()
	python := built(t, "venv/bin/python")
	for name, argv := range map[string][]string{
		"ten-fixes":      {python, "../examples/ten-fixes/main.py"},
		"tree-search":    {python, "../examples/tree-search/main.py", "--rollouts", fmt.Sprint(scaled(2, 64))},
		"replay-failure": {"node", built(t, "node/replay-failure.mjs")},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFastHost(t)
			t.Log(h.outside(argv...))
			equal(t, "branches left", len(asJSON[[]api.Branch](h, "ls")), 0)
		})
	}
}

func TestMCPWithTheOfficialClient(t *testing.T) {
	onlyInTestAll(t, "needs clients from PyPI or npm, which `make sdks` installs")
	heavy(t)
	h := newFastHost(t)
	h.outside(built(t, "venv/bin/python"), "mcp_client.py", plain)
	eventually(t, "its branches sleep", func() bool { return len(asJSON[[]api.Branch](h, "ls", "--state", "hibernated")) == 3 })
}

func TestTheDevServerExample(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	printed := local(t, "../examples/dev-server", `RAMET_HOME=$1 PATH=$2:$PATH ./run.sh`, h.home, filepath.Dir(plain))
	equal(t, printed, strings.Contains(printed, "Hello, world! Visit 2.\nHello, fork! Visit 2.\n"), true)
	equal(t, "branches left", len(asJSON[[]api.Branch](h, "ls")), 0)
}
