package truststore

import (
	"encoding/pem"
	"slices"
	"strings"
)

// Ramet's certificates stand between these two lines, which readers of PEM skip. That part of a file
// is its section.
const (
	beginLine = "# Ramet keeps the certificates from here on, and replaces them."
	endLine   = "# End of Ramet's certificates."
	// A section brings its own first newline, since the text before it may lack one.
	sectionStart = "\n" + beginLine + "\n"
	sectionEnd   = endLine + "\n"
)

// section returns the section with the given certificates, which are in DER. It is empty if they are.
func section(certificates ...string) string {
	if len(certificates) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString(sectionStart)
	for _, der := range certificates {
		text.WriteString(encode(der))
	}
	text.WriteString(sectionEnd)
	return text.String()
}

// aroundSection returns the text before a file's section, and the text after it. If the file has no
// section, all of it comes before.
func aroundSection(text string) (before, after string) {
	// A bundle that a user has joined from several has several sections, and one that was cut short
	// may have a start without an end.
	var own strings.Builder
	first := len(text)
	for part := range strings.SplitAfterSeq(text, sectionEnd) {
		if start := strings.LastIndex(part, sectionStart); start >= 0 && strings.HasSuffix(part, sectionEnd) {
			part = part[:start]
			first = min(first, own.Len()+start)
		}
		own.WriteString(part)
	}
	return own.String()[:first], own.String()[first:]
}

// isOnlySection reports whether a file has a section and nothing else.
func isOnlySection(text string) bool {
	before, after := aroundSection(text)
	return text != "" && before+after == ""
}

func encode(der string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(der)}))
}

// decode returns the DER of each block in a text.
func decode(text string) (certificates []string) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		certificates = append(certificates, string(block.Bytes))
	}
	return certificates
}

// without returns the certificates that are not among others.
func without(certificates, others []string) []string {
	return slices.DeleteFunc(slices.Clone(certificates), func(der string) bool { return slices.Contains(others, der) })
}
