package mcp

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// docs/reference/mcp.md states these limits.
const (
	// pageBytes is the most text that one result holds.
	pageBytes = 16 << 10
	// A text that is too long for one page is cut to its first headBytes and its last tailBytes.
	headBytes = 4 << 10
	tailBytes = pageBytes - headBytes
)

// excerpt is a writer that keeps only the parts of a long text that a result can show.
type excerpt struct {
	// offset is where in the text the page starts.
	offset int64
	// page holds up to pageBytes from the offset on, and tail the last tailBytes so far.
	page []byte
	tail []byte
	// total is the length of the text so far.
	total int64
}

// Write implements io.Writer, and never fails.
func (e *excerpt) Write(p []byte) (int, error) {
	e.add(p)
	return len(p), nil
}

func (e *excerpt) add(p []byte) {
	beforePage := min(max(e.offset-e.total, 0), int64(len(p)))
	fromOffset := p[beforePage:]
	room := pageBytes - len(e.page)
	e.page = append(e.page, fromOffset[:min(len(fromOffset), room)]...)

	e.tail = append(e.tail, p...)
	e.tail = e.tail[max(0, len(e.tail)-tailBytes):]
	e.total += int64(len(p))
}

func (e *excerpt) printf(format string, args ...any) { e.add(fmt.Appendf(nil, format, args...)) }

// pageText returns the page, and the offset of the next page. complete says that the whole text has
// been written. Only then can the offset be nil, which means that nothing follows.
func (e *excerpt) pageText(complete bool) (text string, nextOffset *int64) {
	if complete && e.offset+int64(len(e.page)) >= e.total {
		return validUTF8(e.page), nil
	}
	page := trimPartialRune(e.page)
	return validUTF8(page), new(e.offset + int64(len(page)))
}

// headAndTail is like pageText, except that it returns the start and the end of a text that is
// longer than a page. The excerpt's offset must be zero.
func (e *excerpt) headAndTail(complete bool) (text string, nextOffset *int64) {
	if e.total <= pageBytes {
		return e.pageText(complete)
	}
	head := trimPartialRune(e.page[:headBytes])
	// The tail may start in the middle of a character.
	tail := e.tail
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	omitted := e.total - int64(len(head)+len(tail))
	text = fmt.Sprintf("%s\n[%d bytes are left out: call read_output with offset %d]\n%s",
		validUTF8(head), omitted, len(head), validUTF8(tail))
	return text, new(int64(len(head)))
}

// trimPartialRune drops an incomplete UTF-8 character from the end of b.
func trimPartialRune(b []byte) []byte {
	for i := max(0, len(b)-utf8.UTFMax+1); i < len(b); i++ {
		if utf8.RuneStart(b[i]) && !utf8.FullRune(b[i:]) {
			return b[:i]
		}
	}
	return b
}

// validUTF8 replaces what JSON cannot hold with the replacement character.
func validUTF8(b []byte) string { return strings.ToValidUTF8(string(b), "\uFFFD") }
