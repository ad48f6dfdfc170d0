package sshkey

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/testenv"
)

const (
	firstHalf  = "AAAAC3NzaC1lZDI1NTE5AAAAIOW0aw1+pz/9fI53"
	secondHalf = "5KtZD6llUxf5siA838YleqqTD2kr"
	bareLine   = "ssh-ed25519 " + firstHalf + secondHalf

	begin = "---- BEGIN SSH2 PUBLIC KEY ----\n"
	body  = firstHalf + "\n" + secondHalf + "\n"
	end   = "---- END SSH2 PUBLIC KEY ----\n"
)

func TestAPublicKeyIsTakenInEveryForm(t *testing.T) {
	for _, c := range []struct{ text, comment string }{
		{bareLine + "\n", ""},
		{bareLine + " Zoë's desk\n", "Zoë's desk"},
		{"\n# mine\n  " + bareLine + " ann \n\n# my desk\n", "ann"},
		{begin + body + end, ""},
		{begin + "Comment: \"Zoë: desk\"\n" + body + end, "Zoë: desk"},
		{begin + "Subject: ann\ncomment: a long \\\n#1 \\\ncomment\nx-note: a\\\nb\n" + body + end, "a long #1 comment"},
		{"# mine\n\n" + begin + body + end + "\n# my desk\n", ""},
	} {
		forms := testenv.SavedForms(c.text)
		forms["LF"] = c.text
		forms["CR"] = strings.ReplaceAll(c.text, "\n", "\r")
		for form, saved := range forms {
			key, comment, err := Parse([]byte(saved))
			if err != nil {
				t.Errorf("%s of %q: %v", form, c.text, err)
			} else if Line(key, "") != bareLine || comment != c.comment {
				t.Errorf("%s of %q: got %q", form, c.text, Line(key, comment))
			}
		}
	}
}

func TestARefusalNamesTheFormAndQuotesNothing(t *testing.T) {
	pem := func(kind string) string { return "-----BEGIN " + kind + "-----\nsesame\n-----END " + kind + "-----\n" }
	for text, want := range map[string]string{
		pem("OPENSSH PRIVATE KEY"):                             "a private key",
		pem("PRIVATE KEY"):                                     "a private key",
		bareLine + "\n" + pem("PRIVATE KEY"):                   "a private key",
		"---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\nsesame\n": "a private key",
		"PuTTY-User-Key-File-2: ssh-rsa\nsesame\n":             ".ppk",
		pem("PUBLIC KEY"):                                      "PKCS8",
		pem("RSA PUBLIC KEY"):                                  "PKCS1",
		"{\\rtf1\\ansi\n" + bareLine + "}":                     "RTF",
		begin + body:                                           "RFC 4716",
		begin + firstHalf + "\n" + end:                         "RFC 4716",
		bareLine + "\n" + bareLine:                             "more than one",
		begin + body + end + bareLine:                          "more than one",
		"no-pty " + bareLine:                                   "options",
		"ssh-ed25519 " + body:                                  "not an SSH public key",
		"sesame\n" + bareLine:                                  "not an SSH public key",
		bareLine + " Zo\xeb":                                   "UTF-8",
		"# sesame\n":                                           "no key",
	} {
		_, _, err := Parse([]byte(text))
		if api.CodeOf(err) != api.CodeInvalidRequest || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
