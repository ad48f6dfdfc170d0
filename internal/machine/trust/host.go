package trust

import (
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/ramet-vm/ramet/internal/textfile"
)

const pemType = "CERTIFICATE"

// maxHostBytes bounds the DER of a host's certificates, so that they fit in one message even as
// PEM. Mozilla's take 160 KiB.
const maxHostBytes = 1 << 20

// Host reads the certificates that this host trusts. It reads the files that crypto/x509 does,
// since an x509.CertPool cannot be listed. It is safe for concurrent use, and a nil Host has no
// certificates.
type Host struct {
	// bundles are files, of which the first that can be read counts.
	bundles []string
	// folders count with all their files.
	folders []string
	// publicFolder has the distribution's copy of Mozilla's certificates. It adds none to the set.
	publicFolder string

	last atomic.Pointer[reading]
}

// reading is a host's set, and the stamp that its files had when it was read.
type reading struct {
	stamp string
	set   Set
}

// ThisHost returns the Host that follows SSL_CERT_FILE and SSL_CERT_DIR, or else the paths of the
// common distributions.
func ThisHost() *Host {
	h := &Host{
		bundles: []string{
			"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
			"/etc/pki/tls/cacert.pem", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
		},
		folders:      []string{"/etc/ssl/certs", "/etc/pki/tls/certs"},
		publicFolder: "/usr/share/ca-certificates/mozilla",
	}
	if file := os.Getenv("SSL_CERT_FILE"); file != "" {
		h.bundles = []string{file}
	}
	if folders := os.Getenv("SSL_CERT_DIR"); folders != "" {
		h.folders = filepath.SplitList(folders)
	}
	return h
}

// Certificates returns what the host trusts now. It reads the files again only if they have changed.
func (h *Host) Certificates() Set {
	if h == nil {
		return Set{}
	}
	stamp := h.stamp()
	last := h.last.Load()
	if last == nil || last.stamp != stamp {
		last = &reading{stamp: stamp, set: h.read()}
		h.last.Store(last)
	}
	return last.set
}

// stamp returns a text that changes with the files. It is taken for every command, so it does not
// follow a folder's hundreds of links: the tool that keeps those also writes the bundle.
func (h *Host) stamp() string {
	paths := slices.Concat(h.bundles, h.folders)
	for _, folder := range h.folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if entry.Type().IsRegular() {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
	}
	var stamp []byte
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			stamp = fmt.Appendln(stamp, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return string(stamp)
}

// read returns the certificates in an order that does not depend on the files, so that hosts which
// trust the same ones have the same digest. Private ones come first, and so are the last to be cut.
func (h *Host) read() (set Set) {
	var found []string
	for _, bundle := range h.bundles {
		if inBundle, ok := readFile(bundle); ok {
			found = inBundle
			break
		}
	}
	for _, folder := range h.folders {
		found = append(found, readFolder(folder)...)
	}
	slices.Sort(found)

	mozillas := readFolder(h.publicFolder)
	var private, public []certificate
	for _, der := range slices.Compact(found) {
		c, ok := parse([]byte(der))
		c.public = slices.Contains(mozillas, der)
		if ok && c.public {
			public = append(public, c)
		} else if ok {
			private = append(private, c)
		}
	}
	size := 0
	for _, c := range slices.Concat(private, public) {
		size += len(c.der)
		if size <= maxHostBytes {
			set = set.with(c)
		}
	}
	return set
}

// readFolder returns the DER of the certificates in a folder's files. A missing folder has none.
func readFolder(folder string) (found []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if target, err := os.Readlink(path); err == nil && filepath.Base(target) == target {
			// The link is another name of a file in this folder.
			continue
		}
		inFile, _ := readFile(path)
		found = append(found, inFile...)
	}
	return found
}

// readFile returns the DER of the certificates in a file, and whether the file could be read.
// Whatever else the file has, such as a private key, is left out.
func readFile(path string) (found []string, ok bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	text, err := textfile.Read(path)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == pemType && len(block.Headers) == 0 {
			found = append(found, string(block.Bytes))
		}
	}
	return found, err == nil
}
