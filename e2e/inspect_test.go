package e2e

import (
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// pytest runs a file of tests, which must leave no machine awake.
func (h *host) pytest(file string) {
	h.Helper()
	h.Log(h.outside("env", "PYTHONDONTWRITEBYTECODE=1", "XDG_DATA_HOME="+h.TempDir(),
		built(h.T, "venv/bin/pytest"), "-q", "-p", "no:cacheprovider", "--basetemp", h.TempDir(), file))
	equal(h, "running branches", len(asJSON[[]api.Branch](h, "ls", "--state", "running")), 0)
	equal(h, "VMs left", len(h.vmms()), 0)
}

func TestInspectEvals(t *testing.T) {
	onlyInTestAll(t, "needs clients from PyPI or npm, which `make sdks` installs")
	heavy(t)
	newFastHost(t, noSpares).pytest("inspect_evals.py")
}

// The check gives adduser 10 seconds, and an emulated guest needs several. As the
// subtest of a test that is not parallel, it runs beside no other.
func TestInspectsSelfCheck(t *testing.T) {
	onlyInTestAll(t, "needs clients from PyPI or npm, which `make sdks` installs")
	heavy(t)
	t.Run("alone", func(t *testing.T) { newFastHost(t, noSpares).pytest("inspect_self_check.py") })
}
