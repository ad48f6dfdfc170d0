package oci

import (
	"errors"
	"net/http"

	"github.com/ramet-vm/ramet/internal/plaintext"
)

// errPlainHTTP ends a request that encryptedOnly refuses.
var errPlainHTTP = errors.New("plain HTTP would expose the registry's credentials")

// encryptedOnly refuses plain HTTP beyond the loopback. It is for a pull with credentials, because the
// registry's client falls back to plain HTTP at any private address, and sends them there too.
type encryptedOnly struct{ next http.RoundTripper }

func (t encryptedOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if !plaintext.Exposes(req.URL) {
		return t.next.RoundTrip(req)
	}
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return nil, errPlainHTTP
}
