package tenant_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/machine/trust"
	"github.com/ramet-vm/ramet/internal/pki"
)

// hostWithCAs returns a host without certificates, and a function that gives it one more.
func hostWithCAs(t *testing.T) (host *trust.Host, addCA func()) {
	folder := t.TempDir()
	t.Setenv("SSL_CERT_FILE", filepath.Join(folder, "missing"))
	t.Setenv("SSL_CERT_DIR", folder)
	var bundle string
	return trust.ThisHost(), func() {
		ca, err := pki.NewAuthority()
		Must(t, err)
		bundle += ca.PEM()
		Must(t, os.WriteFile(filepath.Join(folder, "bundle"), []byte(bundle), 0o600))
	}
}

func TestAGuestIsSentCertificatesOnlyWhenTheyChange(t *testing.T) {
	host, addCA := hostWithCAs(t)
	addCA()
	Run(t, func(t *testing.T, r *Rig) {
		// want takes the size of each set that the guest was sent since its boot.
		want := func(what, b, sizes string) {
			t.Helper()
			synctest.Wait()
			Equal(t, what, r.Host.VM(b).TrustedSets(), sizes)
		}
		b := r.NewBranch()
		want("a spawn, which has the host's CA and the org's", b, "[2]")
		_, err := r.Rules.SetSecret(r.Ctx, "TOKEN", secretFor("a-long-real-value"))
		Must(t, err)
		r = r.Restart()
		r.Sh(b, "true")
		want("after a secret and a wake", b, "[2]")
		fork := r.ForkOf(b)
		want("a fork", fork, "[2]")
		r.Ask(fork, branch.Hibernate)

		addCA()
		r.Sh(b, "true")
		r.Sh(b, "true")
		want("a running machine, after a new CA", b, "[2 3]")
		r.Ask(fork, branch.Resume)
		want("a machine that wakes", fork, "[2 3]")
		want("a new spawn, which has a new template", r.NewBranch(), "[3]")
	}, func(cfg *engine.Config) { cfg.Certificates = host })
}

func TestAnOlderAgentGetsCertificatesOnlyForASecretOrAPrivateCA(t *testing.T) {
	host, addCA := hostWithCAs(t)
	Run(t, func(t *testing.T, r *Rig) {
		count := func() int {
			return strings.Count(tenant.NewTrust(host, r.Rules).ForCommand().PEMForOlderAgent(), "BEGIN")
		}
		Equal(t, "with neither", count(), 0)
		_, err := r.Rules.SetSecret(r.Ctx, "TOKEN", secretFor("a-long-real-value"))
		Must(t, err)
		Equal(t, "with a secret", count(), 1)
		Must(t, r.Rules.RemoveSecret(r.Ctx, "TOKEN"))
		addCA()
		Equal(t, "with a private CA", count(), 2)
	})
}
