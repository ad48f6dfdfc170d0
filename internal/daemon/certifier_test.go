package daemon

import (
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

const day = 24 * time.Hour

func openAt(t *testing.T, path string) *certifier {
	t.Helper()
	all, err := catalog.OpenSQLite(t.Context(), path, seal.Key{1})
	if err != nil {
		t.Fatal(err)
	}
	defer all.Close()
	a, err := openCertifier(t.Context(), all)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func certify(t *testing.T, a *certifier, names ...string) *tls.Certificate {
	t.Helper()
	certificate, err := a.certify(names)
	if err != nil {
		t.Fatal(err)
	}
	return certificate
}

// accepts reports whether a client that trusts only caPEM takes the certificate for a host.
func accepts(caPEM string, certificate *tls.Certificate, host string) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(caPEM))
	_, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
	return err == nil
}

func TestAnAuthorityBelongsToItsCatalog(t *testing.T) {
	path := filepath.Join(t.TempDir(), "catalog.db")
	trusted := openAt(t, path).authority.PEM()
	certificate := certify(t, openAt(t, path), "ramet.example", "*.boxes.example", "192.0.2.7", "::1")
	for host, want := range map[string]bool{
		"ramet.example": true, "8000-a.boxes.example": true, "192.0.2.7": true, "::1": true,
		"other.example": false, "192.0.2.8": false,
	} {
		if accepts(trusted, certificate, host) != want {
			t.Errorf("whether the certificate is good for %s is %v", host, !want)
		}
	}
	foreign := certify(t, openAt(t, filepath.Join(t.TempDir(), "catalog.db")), "ramet.example")
	if accepts(trusted, foreign, "ramet.example") {
		t.Error("the certificate of another catalog's authority is accepted")
	}
}

func TestACertificateIsRenewedBeforeItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := openAt(t, filepath.Join(t.TempDir(), "catalog.db"))
		trusted := a.authority.PEM()
		first := certify(t, a, "ramet.example")
		time.Sleep(day)
		if certify(t, a, "ramet.example") != first {
			t.Error("a fresh certificate was replaced")
		}
		for week := range 2 * 52 {
			inUse := certify(t, a, "ramet.example")
			time.Sleep(7 * day)
			if !accepts(trusted, inUse, "ramet.example") {
				t.Fatalf("the certificate ended in week %d", week)
			}
		}
		if !accepts(trusted, certify(t, a, "ramet.example", "192.0.2.7"), "192.0.2.7") {
			t.Error("a new address is not certified")
		}
	})
}
