// Package sshkey reads an SSH public key in the forms in which people have one. The command line and
// the daemon both use it, so the command line never sends a file that might be a private key.
package sshkey

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/textfile"
)

const pubFileHint = "Give a .pub file, such as ~/.ssh/id_ed25519.pub."

// refusedForms lists what people mistake for an SSH public key. The first match decides.
var refusedForms = []struct {
	mark       *regexp.Regexp
	name, hint string
}{
	{
		regexp.MustCompile(`PuTTY-User-Key-File-\d`), "a private key in PuTTY's .ppk form",
		`Load it in PuTTYgen, choose "Save public key", and give that file.`,
	},
	{
		regexp.MustCompile(`BEGIN [A-Z0-9 ]*PRIVATE KEY`), "a private key",
		"Give the .pub file beside it, or what `ssh-keygen -y -f FILE` prints.",
	},
	{
		regexp.MustCompile(`BEGIN PUBLIC KEY`), "a public key in PEM (PKCS8) form",
		"Convert it with `ssh-keygen -i -m PKCS8 -f FILE`.",
	},
	{
		regexp.MustCompile(`BEGIN RSA PUBLIC KEY`), "a public key in PEM (PKCS1) form",
		"Convert it with `ssh-keygen -i -m PEM -f FILE`.",
	},
	{
		regexp.MustCompile(`^\{\\rtf`), "a rich text (RTF) document",
		"Save it as plain text.",
	},
	{
		// Parse has converted every key of this form that was whole.
		regexp.MustCompile(`BEGIN SSH2 PUBLIC KEY`), "a damaged public key in PuTTY's form (RFC 4716)",
		"Copy it again, from its BEGIN line to its END line.",
	},
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Parse returns the one public key in a text, and its comment. The key is a line as OpenSSH writes it,
// or a block as PuTTY does (RFC 4716). Blank lines, and lines that start with #, may surround it.
// The errors never quote the text, which may hold a private key by mistake.
func Parse(saved []byte) (key ssh.PublicKey, comment string, err error) {
	text := convertBlocks(lineEnds.Replace(string(textfile.Decode(saved))))
	for _, form := range refusedForms {
		if form.mark.MatchString(text) {
			return nil, "", invalid("that is "+form.name, form.hint)
		}
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		earlier := key
		if key, comment, err = parseLine(line); err != nil {
			return nil, "", err
		}
		if earlier != nil {
			return nil, "", invalid("that is more than one key", "Add each key by itself.")
		}
	}
	if key == nil {
		return nil, "", invalid("there is no key in that text", pubFileHint)
	}
	return key, comment, nil
}

func parseLine(line string) (ssh.PublicKey, string, error) {
	key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	switch {
	case err != nil:
		return nil, "", invalid("that has a line which is not an SSH public key",
			pubFileHint+" It must be plain text in UTF-8, with the whole key on one line.")
	case len(options) > 0:
		return nil, "", invalid("the key has options in front, which Ramet would not enforce",
			"Start the line with the key's type, such as ssh-ed25519.")
	case strings.ContainsRune(comment, utf8.RuneError):
		return nil, "", invalid("the key's comment is not UTF-8", "Save the file as UTF-8, or remove the comment.")
	}
	return key, comment, nil
}

// Line returns a key as a line of authorized_keys.
func Line(key ssh.PublicKey, comment string) string {
	return strings.TrimSpace(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " " + comment)
}

func invalid(message, hint string) error {
	return api.Errorf(api.CodeInvalidRequest, "%s", message).WithHint("%s", hint)
}
