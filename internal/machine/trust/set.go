// Package trust finds the CA certificates that guests are to trust: those that their host trusts,
// and their org's authority. Package truststore installs them inside a guest.
//
// Host reads the host's files into a Set, and guestlink.Session.Trust gives a Set to a guest.
package trust

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"slices"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Set is a list of distinct CA certificates. It never changes, and its zero value is empty.
type Set struct {
	certificates []certificate
	digest       string
}

type certificate struct {
	der  string
	hash string // as in guestproto.Trust
	// public says that the certificate is one of Mozilla's, which images have too.
	public bool
}

// parse returns false if der is no certificate.
func parse(der []byte) (certificate, bool) {
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		return certificate{}, false
	}
	hash, err := subjectHash(parsed.RawSubject)
	return certificate{der: string(der), hash: hash}, err == nil
}

// With returns the set with one more certificate, which is in DER. It ignores a certificate that is
// malformed, or that the set has already.
func (s Set) With(der []byte) Set {
	c, ok := parse(der)
	if !ok {
		return s
	}
	return s.with(c)
}

func (s Set) with(c certificate) Set {
	if slices.ContainsFunc(s.certificates, func(other certificate) bool { return other.der == c.der }) {
		return s
	}
	sum := sha256.Sum256([]byte(s.digest + c.der))
	return Set{certificates: append(slices.Clip(s.certificates), c), digest: hex.EncodeToString(sum[:16])}
}

// Digest identifies the set's certificates. It is empty for an empty set.
func (s Set) Digest() string { return s.digest }

// HasPrivate reports whether Private would have any certificate.
func (s Set) HasPrivate() bool {
	return slices.ContainsFunc(s.certificates, func(c certificate) bool { return !c.public })
}

// Private returns the set without the public CAs, as far as the host's distribution marks those.
func (s Set) Private() (private Set) {
	for _, c := range s.certificates {
		if !c.public {
			private = private.with(c)
		}
	}
	return private
}

// PEM returns the certificates as the text of a bundle.
func (s Set) PEM() string {
	var text []byte
	for _, c := range s.certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: pemType, Bytes: []byte(c.der)})...)
	}
	return string(text)
}

// Message returns the message that gives the set to a guest.
func (s Set) Message() *guestproto.Trust {
	m := &guestproto.Trust{}
	for _, c := range s.certificates {
		m.Certificates = append(m.Certificates, c.der)
		m.Hashes = append(m.Hashes, c.hash)
	}
	return m
}
