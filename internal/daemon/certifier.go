package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/pki"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// renewBefore is how long before its end a server's certificate is replaced.
const renewBefore = 30 * 24 * time.Hour

// tlsAuthoritySetting is in the default org. The authority's key is therefore sealed, it comes back with
// a backup, and all hosts of a fleet share it.
const tlsAuthoritySetting catalog.Setting[*pki.Authority] = "tls-authority"

// certifier makes and renews the daemon's certificate, for an operator who has none. That certificate
// and its key are only ever in memory. A certifier is not safe for concurrent use.
type certifier struct {
	authority *pki.Authority
	// issued is the latest certificate, or nil, and issuedNames is what it was asked for.
	issued      *tls.Certificate
	issuedNames []string
}

// openCertifier returns a certifier with a catalog's authority, which it makes on first use.
func openCertifier(ctx context.Context, all *catalog.Catalog) (*certifier, error) {
	rows, err := all.Org(ctx, api.DefaultOrg)
	if err != nil {
		return nil, err
	}
	authority, err := tlsAuthoritySetting.GetOrCreate(ctx, rows, pki.NewAuthority)
	return &certifier{authority: authority}, err
}

// certify returns a certificate for DNS names and IP addresses. It returns the same certificate as the
// last time, unless the names have changed or its end is near.
func (c *certifier) certify(names []string) (*tls.Certificate, error) {
	if c.issued != nil && slices.Equal(names, c.issuedNames) && time.Until(c.issued.Leaf.NotAfter) > renewBefore {
		return c.issued, nil
	}
	issued, err := c.authority.Issue(names...)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate: %w", err)
	}
	c.issued = issued
	c.issuedNames = slices.Clone(names)
	return issued, nil
}
