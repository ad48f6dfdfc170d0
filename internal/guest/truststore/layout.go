// Package truststore adds the host's CA certificates to a guest's own, where programs look for them.
//
// It writes the distribution's real files. A mount over them would make the distribution's tools
// fail, because those rename new files into place. All that it writes can be told from the user's
// own content, so that it can be replaced, and so that the host can leave it out of a diff.
//
// layout.go has the places, store.go writes them inside the guest, and Strip is for the host.
package truststore

// BundlePath leads to a bundle of all that the guest trusts, whatever its distribution.
const BundlePath = "/dev/ramet-ca.pem"

// bundles are where distributions keep their certificates as one file. A guest that has none is
// given the first.
var bundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", // Debian, Alpine and Arch
	"/etc/pki/tls/certs/ca-bundle.crt",   // Red Hat
	"/etc/ssl/ca-bundle.pem",             // SUSE
	"/etc/ssl/cert.pem",
}

// hashedFolder has a file for each certificate, named by the hash of its subject and a number.
const hashedFolder = "/etc/ssl/certs"

// Debian's OpenSSL library looks for the bundle at openSSLLink. That link comes with the openssl
// program, which slim images lack, although their apt uses the library.
const (
	debianMarker  = "/etc/debian_version"
	openSSLFolder = "/usr/lib/ssl"
	openSSLLink   = openSSLFolder + "/cert.pem"
)

// anchorFiles are in the folders from which p11-kit builds the bundle, and which GnuTLS and NSS read
// on those distributions. Each is written only if its folder exists.
var anchorFiles = []string{
	"/etc/pki/ca-trust/source/anchors/ramet.pem",          // Red Hat
	"/etc/pki/trust/anchors/ramet.pem",                    // SUSE
	"/etc/ca-certificates/trust-source/anchors/ramet.pem", // Arch
}

// policyFiles are for browsers, which read no bundle. Each is written only if its folder exists.
var policyFiles = []string{
	"/etc/chromium/policies/managed/ramet-certificates.json",
	"/etc/opt/chrome/policies/managed/ramet-certificates.json",
}

// On Debian and Alpine, update-ca-certificates writes the bundle anew and then runs the hook. The
// rest of the same command therefore still trusts the host's certificates, which are at sectionPath.
const (
	sectionPath = "/dev/.ramet-certificates"
	hookPath    = "/etc/ca-certificates/update.d/ramet"
	hook        = `#!/bin/sh
# Ramet wrote this hook, which puts the host's certificates back into the bundle.
bundle=/etc/ssl/certs/ca-certificates.crt
[ ! -e ` + sectionPath + ` ] || grep -qxF '` + beginLine + `' $bundle || cat ` + sectionPath + ` >>$bundle
`
)

// ownFolders are made in a guest that lacks them.
var ownFolders = []string{"/etc/ssl", hashedFolder, "/etc/ca-certificates", "/etc/ca-certificates/update.d"}

// sharedFolders hold the files that may have a section, even once the distributions' links are
// followed. A bundle that a user has linked to another place is written there, and a diff shows that.
var sharedFolders = []string{"/etc/ssl/", "/etc/pki/", "/etc/ca-certificates/", "/var/lib/ca-certificates/"}
