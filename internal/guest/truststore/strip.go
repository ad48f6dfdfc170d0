package truststore

import (
	"slices"
	"strings"
)

// MayWrite reports whether a Store may have written to the file at a clean, absolute path.
func MayWrite(path string) bool {
	isAbove := func(folder string) bool { return strings.HasPrefix(path, folder) }
	return slices.ContainsFunc(sharedFolders, isAbove) || slices.Contains(policyFiles, path)
}

// MayMakeFolder reports whether a Store may have made the folder at a clean, absolute path.
func MayMakeFolder(path string) bool {
	return slices.Contains(ownFolders, path) || path == openSSLFolder
}

// MayMakeLink reports whether a Store may have made the link at a clean, absolute path.
func MayMakeLink(path, target string) bool { return path == openSSLLink && target == bundles[0] }

// Strip returns the content that a file would have without a Store, and whether it would exist.
// MayWrite must be true of its path.
func Strip(path, content string) (own string, exists bool) {
	if isOnlySection(content) || path == hookPath && content == hook || slices.Contains(policyFiles, path) {
		return "", false
	}
	before, after := aroundSection(content)
	return before + after, true
}
