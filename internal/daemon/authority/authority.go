// Package authority is the certificate authority with which a daemon certifies itself, for an operator
// who has no certificate. Start with Open.
//
// The authority is kept in the catalog. Its key is therefore sealed, it comes back with a backup, and
// all hosts of a fleet share it. A server's own certificate and key are only ever in memory.
package authority

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	// serverLife is how long a server's certificate is valid. It is replaced renewBefore its end.
	serverLife  = 90 * 24 * time.Hour
	renewBefore = 30 * 24 * time.Hour
	// clockSkew is how far a client's clock may be behind.
	clockSkew = 24 * time.Hour
)

// never is the date that RFC 5280 gives a certificate without an end. Clients keep a copy of the
// authority's certificate, so nothing could renew it for them.
var never = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

// stored is an authority in the catalog. Certificate is DER, and Key is PKCS #8.
type stored struct {
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
}

// setting is in the default org.
const setting catalog.Setting[stored] = "tls-authority"

// Authority issues the certificate of one server. It is not safe for concurrent use.
type Authority struct {
	certificate *x509.Certificate
	key         any

	// issued is the server's latest certificate, or nil, and issuedNames is what it was asked for.
	issued      *tls.Certificate
	issuedNames []string
}

// Open returns a catalog's authority, and makes it on first use.
func Open(ctx context.Context, all *catalog.Catalog) (*Authority, error) {
	rows, err := all.Org(ctx, api.DefaultOrg)
	if err != nil {
		return nil, err
	}
	kept, err := setting.GetOrCreate(ctx, rows, create)
	if err != nil {
		return nil, err
	}
	a := &Authority{}
	if a.certificate, err = x509.ParseCertificate(kept.Certificate); err != nil {
		return nil, fmt.Errorf("read the authority's certificate: %w", err)
	}
	if a.key, err = x509.ParsePKCS8PrivateKey(kept.Key); err != nil {
		return nil, fmt.Errorf("read the authority's key: %w", err)
	}
	return a, nil
}

func create() (made stored, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return made, err
	}
	template := &x509.Certificate{
		// The random part tells authorities apart for a client that trusts several.
		Subject:               pkix.Name{CommonName: "Ramet CA " + rand.Text()[:8]},
		NotBefore:             time.Now().Add(-clockSkew),
		NotAfter:              never,
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	if made.Certificate, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key); err != nil {
		return made, err
	}
	made.Key, err = x509.MarshalPKCS8PrivateKey(key)
	return made, err
}

// PEM returns the authority's certificate, which is what clients must trust.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// Certify returns a server's certificate for DNS names and IP addresses. It returns the same
// certificate as the last time, unless the names have changed or its end is near.
func (a *Authority) Certify(names []string) (*tls.Certificate, error) {
	if a.issued != nil && slices.Equal(names, a.issuedNames) && time.Until(a.issued.Leaf.NotAfter) > renewBefore {
		return a.issued, nil
	}
	issued, err := a.issue(names)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate: %w", err)
	}
	a.issued = issued
	a.issuedNames = slices.Clone(names)
	return issued, nil
}

func (a *Authority) issue(names []string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Ramet server"},
		NotBefore:   time.Now().Add(-clockSkew),
		NotAfter:    time.Now().Add(serverLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, nil
}
