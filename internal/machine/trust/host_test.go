package trust

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/internal/pki"
	"github.com/ramet-vm/ramet/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCA(t *testing.T) *pki.Authority {
	authority, err := pki.NewAuthority()
	must(t, err)
	return authority
}

func write(t *testing.T, dir, name, text string) (path string) {
	path = filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func wantSet(t *testing.T, what string, got Set, want ...*pki.Authority) {
	t.Helper()
	certificates := got.Message().Certificates
	isMissing := func(ca *pki.Authority) bool { return !slices.Contains(certificates, string(ca.Certificate)) }
	if len(certificates) != len(want) || slices.ContainsFunc(want, isMissing) {
		t.Errorf("%s: got %d certificates, and want %d others", what, len(certificates), len(want))
	}
}

func TestAHostGivesEachCertificateOnceAndNothingElse(t *testing.T) {
	inFile, inBoth, inFolder := newCA(t), newCA(t), newCA(t)
	block := func(kind string, data []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
	}
	folder := t.TempDir()
	write(t, folder, "server.pem", block("EC PRIVATE KEY", inFolder.Key)+inFolder.PEM()+inBoth.PEM())
	write(t, folder, "mislabelled.pem", block("CERTIFICATE", inFolder.Key))
	must(t, syscall.Mkfifo(filepath.Join(folder, "fifo"), 0o600))
	t.Setenv("SSL_CERT_FILE", write(t, t.TempDir(), "bundle", inFile.PEM()+"# a comment\n"+inBoth.PEM()))
	t.Setenv("SSL_CERT_DIR", filepath.Join(folder, "missing")+":"+folder)
	wantSet(t, "the host's", ThisHost().Certificates(), inFile, inBoth, inFolder)
}

func TestAHostReadsCertificatesAsPeopleSaveThem(t *testing.T) {
	ca := newCA(t)
	for form, text := range testenv.SavedForms(ca.PEM()) {
		h := &Host{bundles: []string{write(t, t.TempDir(), "company.pem", text)}}
		wantSet(t, form, h.Certificates(), ca)
	}
}

func TestAHostFollowsItsFiles(t *testing.T) {
	first, second, third := newCA(t), newCA(t), newCA(t)
	dir, folder := t.TempDir(), t.TempDir()
	h := &Host{bundles: []string{write(t, dir, "bundle", first.PEM())}, folders: []string{folder}}
	wantSet(t, "at first", h.Certificates(), first)
	write(t, dir, "bundle", "# edited\n"+second.PEM())
	wantSet(t, "after an edit of the bundle", h.Certificates(), second)
	write(t, folder, "new.pem", third.PEM())
	wantSet(t, "after an addition to the folder", h.Certificates(), second, third)

	other := &Host{bundles: []string{write(t, dir, "other", third.PEM()+second.PEM())}}
	if other.Certificates().Digest() != h.Certificates().Digest() {
		t.Error("hosts with the same certificates have different digests")
	}
}

func TestPrivateLeavesOutTheDistributionsPublicCAs(t *testing.T) {
	public, private, unused := newCA(t), newCA(t), newCA(t)
	h := &Host{bundles: []string{write(t, t.TempDir(), "bundle", public.PEM()+private.PEM())}, publicFolder: t.TempDir()}
	write(t, h.publicFolder, "public.crt", public.PEM()+unused.PEM())
	wantSet(t, "all", h.Certificates(), public, private)
	wantSet(t, "the private ones", h.Certificates().Private(), private)
}

// The hashes are those that `openssl x509 -subject_hash` printed.
func TestSubjectHashIsOpenSSLs(t *testing.T) {
	country, organization, name := asn1.ObjectIdentifier{2, 5, 4, 6}, asn1.ObjectIdentifier{2, 5, 4, 10}, asn1.ObjectIdentifier{2, 5, 4, 3}
	for want, subject := range map[string]pkix.RDNSequence{
		"11c03cd2": {{{Type: country, Value: "US"}}, {{Type: organization, Value: "  Ex   AMPLE "}}, {{Type: name, Value: "Root"}}},
		"24aadc6f": {{{Type: name, Value: "Ünï CA"}, {Type: organization, Value: "Zed"}}},
	} {
		der, err := asn1.Marshal(subject)
		must(t, err)
		got, err := subjectHash(der)
		must(t, err)
		if got != want {
			t.Errorf("%v: got %s, want %s", subject, got, want)
		}
	}
}
