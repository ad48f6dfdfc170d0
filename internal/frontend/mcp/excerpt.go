package mcp

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// docs/mcp.md states these.
const (
	pageBytes = 16 << 10
	headBytes = 4 << 10 // of a text that is cut, with the rest of a page for its end
)

// excerpt is a writer that keeps a page from an offset, and the end.
type excerpt struct {
	offset, total int64
	page, tail    []byte
}

func (e *excerpt) Write(p []byte) (int, error) {
	wanted := p[min(max(e.offset-e.total, 0), int64(len(p))):]
	e.page = append(e.page, wanted[:min(len(wanted), pageBytes-len(e.page))]...)
	e.tail = append(e.tail, p...)
	e.tail = e.tail[max(0, len(e.tail)-(pageBytes-headBytes)):]
	e.total += int64(len(p))
	return len(p), nil
}

// whole returns b without a character that it ends in the middle of.
func whole(b []byte) []byte {
	for i := max(0, len(b)-utf8.UTFMax+1); i < len(b); i++ {
		if utf8.RuneStart(b[i]) && !utf8.FullRune(b[i:]) {
			return b[:i]
		}
	}
	return b
}

func text(b []byte) string { return strings.ToValidUTF8(string(b), "\uFFFD") }

// paged returns the page, and the offset of the next if more has come or may.
func (e *excerpt) paged(complete bool) (_ string, next *int64) {
	if complete && e.offset+int64(len(e.page)) >= e.total {
		return text(e.page), nil
	}
	page := whole(e.page)
	return text(page), new(e.offset + int64(len(page)))
}

// ends is paged, but for a text longer than a page it gives the start and the end.
func (e *excerpt) ends(complete bool) (_ string, next *int64) {
	if e.total <= pageBytes {
		return e.paged(complete)
	}
	head, tail := whole(e.page[:headBytes]), e.tail
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	left := e.total - int64(len(head)+len(tail))
	return fmt.Sprintf("%s\n[%d bytes are left out: call read_output with offset %d]\n%s", text(head), left, len(head), text(tail)), new(int64(len(head)))
}
