package guest

import (
	"os"
	"time"
)

// bundlePath is a file with the image's CA certificates and the host's. It is in memory, so that
// the image's own files stay as they are.
const bundlePath = "/dev/ramet-ca.pem"

// bundleVariables are the variables from which common programs take the path of their CA
// certificates.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE",
	"PIP_CERT", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE",
}

// imageBundles are where distributions keep their CA certificates. The last that exists is used.
var imageBundles = []string{
	"/etc/ssl/cert.pem",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/certs/ca-certificates.crt",
}

// trustBundle remembers what the file at bundlePath was made from. It is zero until that is
// written.
type trustBundle struct {
	hostCertificate string
	imageModified   time.Time
}

// update writes the bundle, unless the host's certificate and the image's are as they were last
// time.
func (b *trustBundle) update(hostCertificate string) error {
	wanted := trustBundle{hostCertificate: hostCertificate}
	var imagePath string
	for _, path := range imageBundles {
		if info, err := os.Stat(path); err == nil {
			imagePath = path
			wanted.imageModified = info.ModTime()
		}
	}
	if wanted == *b {
		return nil
	}
	// An image may have no certificates.
	content, _ := os.ReadFile(imagePath)
	content = append(content, "\n"+hostCertificate...)
	const temporary = bundlePath + "~"
	if err := os.WriteFile(temporary, content, 0o644); err != nil {
		return err
	}
	if err := os.Rename(temporary, bundlePath); err != nil {
		return err
	}
	*b = wanted
	return nil
}
