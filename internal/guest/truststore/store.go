package truststore

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Store keeps one set of certificates in a guest's files. It is not safe for concurrent use.
type Store struct {
	root   string
	wanted *guestproto.Trust
	// stamps has the bundles as Install left them. It is empty if Install has yet to run, or is to
	// run again.
	stamps []stamp
	// bundle is the result of Bundle.
	bundle string
}

// New returns the Store of the file system at root, which is "/" except in tests. It writes nothing.
func New(root string, wanted *guestproto.Trust) *Store { return &Store{root: root, wanted: wanted} }

func (s *Store) path(name string) string { return filepath.Join(s.root, name) }

// Installed reports whether the bundles are as Install left them. Every command waits for it, so
// it makes only one system call for each.
func (s *Store) Installed() bool {
	changed := func(old stamp) bool { return stampOf(old.path) != old }
	return len(s.stamps) > 0 && !slices.ContainsFunc(s.stamps, changed)
}

// Bundle returns the path of a bundle of all that the guest trusts, once Install has run. It is the
// system's own where possible, since a sandbox or a chroot has another /dev.
func (s *Store) Bundle() string { return s.bundle }

// Install adds the wanted certificates, and removes any others that a Store has added before. It
// rewrites only the files that must change, and does what it can in spite of a failure.
func (s *Store) Install() error {
	var errs []error
	for _, folder := range ownFolders {
		errs = append(errs, os.MkdirAll(s.path(folder), 0o755))
	}
	paths := s.findBundles()
	anchored := s.readAnchors()
	for i, path := range paths {
		before, after := s.ownText(path, anchored)
		own := decode(before + after)
		text := before + section(without(s.wanted.Certificates, own)...) + after
		err := writeFile(path, text, 0o644)
		errs = append(errs, err)
		if i == 0 {
			errs = append(errs, s.writeBundlePath(path, text, err == nil), s.writeAnchors(without(own, anchored)))
		}
	}
	errs = append(errs, s.writeHashedFiles(), s.linkForOpenSSL(), s.writeHook(), s.writePolicies())

	err := errors.Join(errs...)
	s.stamps = nil
	// A full disk is the one failure that is likely to pass, so the next command tries again.
	if !errors.Is(err, syscall.ENOSPC) {
		for _, path := range paths {
			s.stamps = append(s.stamps, stampOf(path))
		}
	}
	return err
}

// Uninstall removes the certificates, and the files that were written for them. The folders and the link
// that Install made stay, since a package may have come to own them.
func (s *Store) Uninstall() error {
	errs := []error{New(s.root, &guestproto.Trust{}).Install()}
	for _, name := range append([]string{hookPath}, policyFiles...) {
		errs = append(errs, writeFile(s.path(name), "", 0))
	}
	return errors.Join(errs...)
}

// findBundles returns the distinct files that the guest's bundles lead to, or else the one to make.
func (s *Store) findBundles() (paths []string) {
	for _, name := range bundles {
		path, err := filepath.EvalSymlinks(s.path(name))
		if err == nil && isRegular(path) && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return []string{s.path(bundles[0])}
	}
	return paths
}

// ownText returns a bundle's text before its section and after it. p11-kit copies the anchored
// certificates into a bundle without a section, so those that are no longer wanted are left out too.
func (s *Store) ownText(bundle string, anchored []string) (before, after string) {
	text := readFile(bundle)
	for _, withdrawn := range without(anchored, s.wanted.Certificates) {
		text = strings.ReplaceAll(text, encode(withdrawn), "")
	}
	return aroundSection(text)
}

// writeBundlePath makes BundlePath a link to a bundle, so that it follows the user's changes at
// once. If the bundle could not be written, as on a full disk, BundlePath gets its text instead.
func (s *Store) writeBundlePath(bundle, text string, written bool) error {
	path := s.path(BundlePath)
	s.bundle = path
	if written {
		s.bundle = bundle
	}
	if target, _ := os.Readlink(path); written && target == bundle {
		return nil
	}
	return replace(path, func(temporary string) error {
		if written {
			return os.Symlink(bundle, temporary)
		}
		return os.WriteFile(temporary, []byte(text), 0o644)
	})
}

func (s *Store) readAnchors() (anchored []string) {
	for _, name := range anchorFiles {
		anchored = append(anchored, decode(readFile(s.path(name)))...)
	}
	return anchored
}

// writeAnchors anchors the wanted certificates, except for those that the guest has by itself.
func (s *Store) writeAnchors(own []string) error {
	return s.writeInExistingFolders(anchorFiles, func() string { return section(without(s.wanted.Certificates, own)...) })
}

func (s *Store) writePolicies() error {
	return s.writeInExistingFolders(policyFiles, func() string {
		var quoted []string
		for _, der := range s.wanted.Certificates {
			quoted = append(quoted, strconv.Quote(base64.StdEncoding.EncodeToString([]byte(der))))
		}
		return `{"CACertificates": [` + strings.Join(quoted, ",\n") + "]}\n"
	})
}

func (s *Store) writeInExistingFolders(names []string, text func() string) error {
	var errs []error
	for _, name := range names {
		if _, err := os.Stat(filepath.Dir(s.path(name))); err == nil {
			errs = append(errs, writeFile(s.path(name), text(), 0o644))
		}
	}
	return errors.Join(errs...)
}

func (s *Store) linkForOpenSSL() error {
	if _, err := os.Lstat(s.path(openSSLLink)); err == nil || !isRegular(s.path(debianMarker)) {
		return nil
	}
	if err := os.MkdirAll(s.path(openSSLFolder), 0o755); err != nil {
		return err
	}
	return os.Symlink(s.path(bundles[0]), s.path(openSSLLink))
}

func (s *Store) writeHook() error {
	return errors.Join(
		writeFile(s.path(sectionPath), section(s.wanted.Certificates...), 0o644),
		writeFile(s.path(hookPath), hook, 0o755),
	)
}

// writeHashedFiles gives each wanted certificate a file in the hashedFolder, unless the guest has
// one. They are plain files, because the tools that rehash a folder remove only links.
func (s *Store) writeHashedFiles() error {
	folder := s.path(hashedFolder)
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	stale := map[string]bool{}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		isNumbered, _ := filepath.Match("????????.[0-9]*", entry.Name())
		if isNumbered && entry.Type().IsRegular() && isOnlySection(readFile(path)) {
			stale[path] = true
		}
	}
	var errs []error
	for i, der := range s.wanted.Certificates {
		// OpenSSL tries the numbers from 0, up to the first that is missing.
		for number := 0; ; number++ {
			path := fmt.Sprintf("%s/%s.%d", folder, s.wanted.Hashes[i], number)
			if stale[path] || !isRegular(path) {
				delete(stale, path)
				errs = append(errs, writeFile(path, section(der), 0o644))
				break
			}
			if slices.Contains(decode(readFile(path)), der) {
				break
			}
		}
	}
	for path := range stale {
		errs = append(errs, os.Remove(path))
	}
	return errors.Join(errs...)
}
