package mcp

import (
	"slices"
	"strings"
	"testing"
)

func excerptOf(text string, offset int64) *excerpt {
	e := &excerpt{offset: offset}
	for chunk := range slices.Chunk([]byte(text), 1000) {
		_, _ = e.Write(chunk)
	}
	return e
}

func TestPagesJoinUpAndSplitNoCharacter(t *testing.T) {
	for _, want := range []string{"", strings.Repeat("a", pageBytes), "a" + strings.Repeat("€😀", pageBytes) + "zz"} {
		var got string
		for next := new(int64); next != nil; {
			var page string
			page, next = excerptOf(want, *next).pageText(true)
			got += page
		}
		cut, next := excerptOf(want, 0).headAndTail(true)
		if got != want || (next != nil) != (len(want) > pageBytes) || len(cut) > pageBytes+100 || strings.Contains(cut, "\uFFFD") {
			t.Errorf("of %d bytes, the pages have %d and the cut text %d", len(want), len(got), len(cut))
		}
		if next != nil && (!strings.HasPrefix(cut, want[:*next]+"\n[") || !strings.HasSuffix(cut, "😀zz")) {
			t.Errorf("the cut text is %q", cut)
		}
	}
}
