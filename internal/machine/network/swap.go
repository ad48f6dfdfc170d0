package network

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

// swap is a text that a server gets, and the text that the guest sees in its place.
type swap struct{ real, shown []byte }

// swaps is all that must be hidden in one reply.
type swaps []swap

// reveal replaces the placeholders in a request's headers with the secrets' values, even inside the
// base64 of Basic credentials. It returns what must be hidden in the reply.
func reveal(header http.Header, secrets []Secret) (hidden swaps) {
	var pairs []string
	for _, s := range secrets {
		pairs = append(pairs, s.Placeholder, s.Value)
		hidden = append(hidden, swap{real: []byte(s.Value), shown: []byte(s.Placeholder)})
	}
	// One value may be the start of another, so the longest is hidden first.
	slices.SortFunc(hidden, func(a, b swap) int { return len(b.real) - len(a.real) })
	replacer := strings.NewReplacer(pairs...)
	for _, values := range header {
		for i, value := range values {
			values[i] = replacer.Replace(value)
			scheme, shown, _ := strings.Cut(value, " ")
			if !strings.EqualFold(scheme, "basic") {
				continue
			}
			if real, changed := replaceInBase64(shown, replacer); changed {
				values[i] = scheme + " " + real
				hidden = append(hidden, swap{real: []byte(real), shown: []byte(shown)})
			}
		}
	}
	return hidden
}

// replaceInBase64 applies replacer to the text inside encoded. changed is false if that changes
// nothing, or if encoded is not base64.
func replaceInBase64(encoded string, replacer *strings.Replacer) (result string, changed bool) {
	plain, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return "", false
	}
	replaced := replacer.Replace(string(plain))
	return base64.StdEncoding.EncodeToString([]byte(replaced)), replaced != string(plain)
}

// hide returns data with each real text replaced by the text that the guest may see.
func (all swaps) hide(data []byte) []byte {
	for _, s := range all {
		data = bytes.ReplaceAll(data, s.real, s.shown)
	}
	return data
}

// hideIn hides the real texts in every value of a header, in place.
func (all swaps) hideIn(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			values[i] = string(all.hide([]byte(value)))
		}
	}
}

// undecided returns how many bytes at the end of data may be the start of a real text.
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

// hider is a reply's body with the real texts hidden. It holds back as few bytes as it can, so that
// a stream of events reaches the guest without delay.
type hider struct {
	io.ReadCloser
	swaps swaps
	// ready is safe to pass on, and has not been returned yet.
	ready []byte
	// held may be the start of a real text, which the next read will decide.
	held []byte
	// err is the error that ended the body. Read returns it once ready is empty.
	err error
}

func (h *hider) Read(p []byte) (int, error) {
	for len(h.ready) == 0 && h.err == nil {
		h.fill(p)
	}
	n := copy(p, h.ready)
	h.ready = h.ready[n:]
	if n > 0 {
		return n, nil
	}
	return 0, h.err
}

// fill reads from the body once, using scratch as the buffer, and divides the bytes between ready
// and held.
func (h *hider) fill(scratch []byte) {
	var n int
	n, h.err = h.ReadCloser.Read(scratch)
	data := h.swaps.hide(append(h.held, scratch[:n]...))
	end := len(data)
	if !errors.Is(h.err, io.EOF) {
		end -= h.swaps.undecided(data)
	}
	h.ready = data[:end]
	h.held = slices.Clone(data[end:])
}
