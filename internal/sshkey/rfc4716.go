package sshkey

import (
	"encoding/base64"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"
)

// blockPattern matches a public key in the form of RFC 4716. Its group holds the lines between the markers.
var blockPattern = regexp.MustCompile(`(?s)---- BEGIN SSH2 PUBLIC KEY ----(.*?)---- END SSH2 PUBLIC KEY ----`)

// convertBlocks replaces each key in the form of RFC 4716 with its line of authorized_keys, and leaves
// a damaged one as it is. The text's line ends must be LF.
func convertBlocks(text string) string {
	return blockPattern.ReplaceAllStringFunc(text, func(block string) string {
		key, comment, err := parseBlock(blockPattern.FindStringSubmatch(block)[1])
		if err != nil {
			return block
		}
		// The line end keeps whatever follows the END marker out of the comment.
		return Line(key, comment) + "\n"
	})
}

// parseBlock parses the lines between the markers: headers, each with a colon, and the key in base64.
func parseBlock(lines string) (key ssh.PublicKey, comment string, err error) {
	var encoded strings.Builder
	// A backslash at the end of a header's line continues the header on the next.
	for line := range strings.Lines(strings.ReplaceAll(lines, "\\\n", "")) {
		tag, value, isHeader := strings.Cut(strings.TrimSpace(line), ":")
		switch {
		case !isHeader:
			encoded.WriteString(strings.TrimSpace(line))
		case strings.EqualFold(tag, "Comment"):
			comment = unquote(strings.TrimSpace(value))
		}
	}
	wire, err := base64.StdEncoding.DecodeString(encoded.String())
	if err != nil {
		return nil, "", err
	}
	key, err = ssh.ParsePublicKey(wire)
	return key, comment, err
}

// unquote removes the quotation marks that may enclose a comment.
func unquote(value string) string {
	if len(value) >= 2 && strings.HasPrefix(value, `"`) && strings.HasSuffix(value, `"`) {
		return value[1 : len(value)-1]
	}
	return value
}
