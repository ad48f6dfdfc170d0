package guest

import (
	"errors"
	"os"
	"time"
)

// bundle holds the image's certificates and the host's. It is in memory, so the
// image's own files stay as they are.
const bundle = "/dev/ramet-ca.pem"

// bundleVariables point programs to it.
var bundleVariables = []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"}

// trust is what the bundle was made from.
type trust struct {
	certificate string
	modified    time.Time
}

// update writes the bundle again if either of its parts has changed.
func (t *trust) update(certificate string) error {
	now, source := trust{certificate: certificate}, ""
	for _, path := range []string{"/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt"} {
		if info, err := os.Stat(path); err == nil {
			now.modified, source = info.ModTime(), path
		}
	}
	if now == *t {
		return nil
	}
	own, _ := os.ReadFile(source) // an image may have none
	if err := errors.Join(os.WriteFile(bundle+"~", append(own, "\n"+certificate...), 0o644), os.Rename(bundle+"~", bundle)); err != nil {
		return err
	}
	*t = now
	return nil
}
