package network

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/network/scrub"
)

// revelation is what reveal did to one request.
type revelation struct {
	// holdsValue is true if the request now holds a value.
	holdsValue bool
	// hidden is what must be hidden in the reply. It has every secret of the host, since a server may
	// repeat what an earlier request brought.
	hidden scrub.Swaps
	// misplaced has a refusal, without a time, for each placeholder that is in a header into which its
	// value may not go.
	misplaced []api.Refusal
}

// reveal replaces the placeholders in a request's headers with the secrets' values, even inside the
// base64 of Basic credentials.
func reveal(header http.Header, secrets []Secret) (r revelation) {
	for _, s := range secrets {
		r.hidden = r.hidden.With(s.Value, s.Placeholder)
	}
	for name, values := range header {
		// Only the first line of a header gets values, and each only once. Otherwise many short
		// placeholders could make the daemon build a huge request.
		scheme, shown, _ := strings.Cut(values[0], " ")
		credentials, err := base64.StdEncoding.DecodeString(shown)
		if !strings.EqualFold(scheme, "basic") || err != nil {
			values[0] = r.replace(name, values[0], secrets)
		} else if replaced := r.replace(name, string(credentials), secrets); replaced != string(credentials) {
			encoded := base64.StdEncoding.EncodeToString([]byte(replaced))
			values[0] = scheme + " " + encoded
			r.hidden = r.hidden.With(encoded, shown)
		}
	}
	return r
}

// replace returns the text of a header with the values that may go into that header.
func (r *revelation) replace(header, text string, secrets []Secret) string {
	for _, s := range secrets {
		switch {
		case !strings.Contains(text, s.Placeholder):
		case s.goesInto(header):
			text = strings.Replace(text, s.Placeholder, s.Value, 1)
			r.holdsValue = true
		default:
			allowed := cmp.Or(strings.Join(s.Headers, ", "), "credential headers")
			r.misplaced = append(r.misplaced, api.Refusal{
				Target: fmt.Sprintf("%s in the header %.100s", s.Name, header),
				Reason: "its value goes only into " + allowed + ", unless `ramet secret set --header` names others",
			})
		}
	}
	return text
}
