package network

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ramet-vm/ramet/api"
)

// docs/limits.md states these. A shorter value would match by chance in replies.
const (
	minSecret = 8
	maxSecret = 16 << 10
	maxHosts  = 64
)

// Secret is a value that only its hosts get. Its JSON is stored.
type Secret struct {
	api.Secret
	Value string `json:"value"`
}

var commonVariables = []string{"PATH", "HOME", "HOSTNAME", "LANG", "TERM", "SHELL", "USER", "PWD", "TMPDIR"}

var variablePattern = regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`)

// NewSecret checks a request, and gives it a placeholder. No error has the value.
func NewSecret(name string, req api.SecretRequest) (Secret, error) {
	s := Secret{api.Secret{Name: name, Placeholder: "ramet-secret-" + rand.Text()}, strings.TrimSpace(req.Value)}
	invalid := func(message, hint string, args ...any) (Secret, error) {
		return Secret{}, api.Errorf(api.CodeInvalidRequest, message, args...).WithHint("%s", hint)
	}
	switch {
	case !variablePattern.MatchString(name):
		return invalid("%.200q cannot name a secret", "Name it as a variable, such as GITHUB_TOKEN.", name)
	case slices.Contains(commonVariables, name):
		return invalid("every command needs its own %s", "Choose another name for the secret.", name)
	case len(s.Value) < minSecret || len(s.Value) > maxSecret:
		return invalid("the value has %d bytes, and must have %d to %d", "Give the whole token.", len(s.Value), minSecret, maxSecret)
	case !httpguts.ValidHeaderFieldValue(s.Value):
		return invalid("the value has a line break or a control character", "Give one line, which fits a header.")
	case len(req.Hosts) == 0 || len(req.Hosts) > maxHosts:
		return invalid("the secret has %d hosts, and must have 1 to %d", "Name each with --host.", len(req.Hosts), maxHosts)
	}
	for _, host := range req.Hosts {
		r, err := parseRule(host)
		if plainName(r.text) == api.HostName {
			r.name = api.HostName
		}
		if err != nil || r.name == "" || r.port != 0 {
			return invalid("%.200q cannot be a secret's host", "Write a name or *.name, without a scheme or a port.", host)
		}
		s.Hosts = append(s.Hosts, r.name)
	}
	return s, nil
}

func (s Secret) goesTo(name string) bool {
	return slices.ContainsFunc(s.Hosts, func(host string) bool { return matchName(host, name) })
}

// swap is a text that a server gets, and what the guest sees in its place.
type swap struct{ real, shown []byte }

type swaps []swap

// reveal puts the values of secrets into a request's headers. It returns what to
// hide in the reply.
func reveal(header http.Header, secrets []Secret) (hidden swaps) {
	var pairs []string
	for _, s := range secrets {
		pairs, hidden = append(pairs, s.Placeholder, s.Value), append(hidden, swap{[]byte(s.Value), []byte(s.Placeholder)})
	}
	// One value may be the start of another.
	slices.SortFunc(hidden, func(a, b swap) int { return len(b.real) - len(a.real) })
	replace := strings.NewReplacer(pairs...).Replace
	for _, values := range header {
		for i, value := range values {
			values[i] = replace(value)
			scheme, shown, _ := strings.Cut(value, " ")
			if plain, err := base64.StdEncoding.DecodeString(shown); err == nil && strings.EqualFold(scheme, "basic") && replace(string(plain)) != string(plain) {
				real := base64.StdEncoding.EncodeToString([]byte(replace(string(plain))))
				values[i], hidden = scheme+" "+real, append(hidden, swap{[]byte(real), []byte(shown)})
			}
		}
	}
	return hidden
}

func (all swaps) hide(data []byte) []byte {
	for _, s := range all {
		data = bytes.ReplaceAll(data, s.real, s.shown)
	}
	return data
}

func (all swaps) hideIn(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			values[i] = string(all.hide([]byte(value)))
		}
	}
}

// undecided returns how many bytes at the end of data may be the start of a value.
func (all swaps) undecided(data []byte) (longest int) {
	for _, s := range all {
		for n := min(len(s.real)-1, len(data)); n > longest; n-- {
			if bytes.HasSuffix(data, s.real[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// hider is a reply's body without the values. It holds back as little as it can,
// so that a stream of events stays live.
type hider struct {
	io.ReadCloser
	swaps       swaps
	ready, held []byte
	err         error
}

func (h *hider) Read(p []byte) (int, error) {
	for len(h.ready) == 0 && h.err == nil {
		var n int
		n, h.err = h.ReadCloser.Read(p)
		data := h.swaps.hide(append(h.held, p[:n]...))
		end := len(data)
		if !errors.Is(h.err, io.EOF) {
			end -= h.swaps.undecided(data)
		}
		h.ready, h.held = data[:end], slices.Clone(data[end:])
	}
	n := copy(p, h.ready)
	if h.ready = h.ready[n:]; n > 0 {
		return n, nil
	}
	return 0, h.err
}
