// Package scrub hides secrets' values in the replies that a guest gets, and changes nothing else in
// them. Start with Swaps.Reply (reply.go).
package scrub

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// swap is a text that the guest must not see, and the text that it sees instead.
type swap struct{ real, shown []byte }

// Swaps is all that must be hidden in one reply. The zero value hides nothing.
type Swaps []swap

// With returns the swaps with one more value to hide. The value is also hidden as a URL or JSON would
// spell it.
func (all Swaps) With(value, shown string) Swaps {
	// A string can always be encoded.
	quoted, _ := json.Marshal(value)
	inJSON := string(quoted[1 : len(quoted)-1])
	spellings := []string{value, url.QueryEscape(value), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)}
	slices.Sort(spellings)
	all = slices.Clip(all)
	for _, spelling := range slices.Compact(spellings) {
		all = append(all, swap{real: []byte(spelling), shown: []byte(shown)})
	}
	// One value may be the start of another, so the longest is hidden first.
	slices.SortFunc(all, func(a, b swap) int { return len(b.real) - len(a.real) })
	return all
}

// asMasks returns swaps that show as many asterisks as the real text has bytes. They keep a reply's
// length, and every length and offset inside it.
func (all Swaps) asMasks() Swaps {
	masks := slices.Clone(all)
	for i, s := range masks {
		masks[i].shown = bytes.Repeat([]byte("*"), len(s.real))
	}
	return masks
}

// Text returns text with the values hidden.
func (all Swaps) Text(text string) string { return string(all.hide([]byte(text))) }

// Header hides the values in a header, in place.
func (all Swaps) Header(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			values[i] = all.Text(value)
		}
		// net/http has changed the case of the name.
		inName := func(s swap) bool { return bytes.Contains(bytes.ToLower([]byte(name)), bytes.ToLower(s.real)) }
		if slices.ContainsFunc(all, inName) {
			delete(header, name)
		}
	}
}

func (all Swaps) foundIn(data []byte) bool {
	return slices.ContainsFunc(all, func(s swap) bool { return bytes.Contains(data, s.real) })
}

// hide returns data with each real text replaced. It may return data itself.
func (all Swaps) hide(data []byte) []byte {
	for _, s := range all {
		if bytes.Contains(data, s.real) {
			data = bytes.ReplaceAll(data, s.real, s.shown)
		}
	}
	return data
}

// undecided returns how many bytes at the end of data may be the start of a real text.
func (all Swaps) undecided(data []byte) (longest int) {
	for _, s := range all {
		for n := min(len(s.real)-1, len(data)); n > longest; n-- {
			if bytes.HasSuffix(data, s.real[:n]) {
				longest = n
			}
		}
	}
	return longest
}
