package network

import (
	"crypto/rand"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// docs/reference/limits.md states these limits. A value shorter than minSecret would be found in
// replies by chance.
const (
	minSecret  = 8
	maxSecret  = 16 << 10
	maxHosts   = 64
	maxHeaders = 64
)

// Secret is a value that is sent only to its hosts. A guest sees only the placeholder. The JSON
// form is stored.
type Secret struct {
	api.Secret
	Value string `json:"value"`
}

// commonVariables are the environment variables that a secret must not replace.
var commonVariables = []string{"PATH", "HOME", "HOSTNAME", "LANG", "TERM", "SHELL", "USER", "PWD", "TMPDIR"}

var variablePattern = regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`)

// NewSecret checks a request, and returns the secret with a new placeholder. No error that it
// returns holds the value.
func NewSecret(name string, req api.SecretRequest) (Secret, error) {
	s := Secret{
		Secret: api.Secret{Name: name, Placeholder: "ramet-secret-" + rand.Text()},
		Value:  strings.TrimSpace(string(textfile.Decode([]byte(req.Value)))),
	}
	invalid := func(message, hint string, args ...any) (Secret, error) {
		return Secret{}, api.Errorf(api.CodeInvalidRequest, message, args...).WithHint("%s", hint)
	}
	switch {
	case !variablePattern.MatchString(name):
		return invalid("%.200q cannot name a secret", "Name it as a variable, such as GITHUB_TOKEN.", name)
	case slices.Contains(commonVariables, name):
		return invalid("every command needs its own %s", "Choose another name for the secret.", name)
	case len(s.Value) < minSecret || len(s.Value) > maxSecret:
		return invalid("the value has %d bytes, and must have %d to %d", "Give the whole token.",
			len(s.Value), minSecret, maxSecret)
	case strings.ContainsRune(s.Value, utf8.RuneError):
		// A client's JSON encoder puts this character in place of each invalid byte.
		return invalid("the value is not UTF-8", "Save it as UTF-8.")
	case !httpguts.ValidHeaderFieldValue(s.Value):
		return invalid("the value has a line break or a control character", "Give one line of plain text, in UTF-8.")
	case len(req.Hosts) == 0 || len(req.Hosts) > maxHosts:
		return invalid("the secret has %d hosts, and must have 1 to %d", "Name each with --host.", len(req.Hosts), maxHosts)
	case len(req.Headers) > maxHeaders:
		return invalid("the secret has %d headers, and may have %d", "Name only those that carry it.", len(req.Headers), maxHeaders)
	}
	for _, header := range req.Headers {
		header = strings.TrimSuffix(strings.TrimSpace(header), ":")
		if !httpguts.ValidHeaderFieldName(header) {
			// The text is not quoted, since it may be a whole header with the value in it.
			return invalid("a header of the secret is not a header's name", "Write only the name, such as X-Api-Key.")
		}
		s.Headers = append(s.Headers, http.CanonicalHeaderKey(header))
	}
	for _, host := range req.Hosts {
		r, err := parseRule(host)
		if plainName(r.text) == api.HostName {
			// parseRule turns this name into an address, but a secret's hosts are matched by name.
			r.name = api.HostName
		}
		if err != nil || r.name == "" || r.port != 0 {
			return invalid("%.200q cannot be a secret's host", "Write a name or *.name, without a scheme or a port.", host)
		}
		s.Hosts = append(s.Hosts, r.name)
	}
	return s, nil
}

// goesTo reports whether the secret may be sent to the server with this name.
func (s Secret) goesTo(name string) bool {
	return slices.ContainsFunc(s.Hosts, func(host string) bool { return matchName(host, name) })
}

// goesInto reports whether the value may be put into the header with this canonical name.
func (s Secret) goesInto(header string) bool {
	allowed := s.Headers
	if len(allowed) == 0 {
		allowed = api.CredentialHeaders()
	}
	return slices.Contains(allowed, header)
}
