package history

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/ramet-vm/ramet/api"
)

// maxPatchBytes is the total size of patches after which a reply gets no more of them.
const maxPatchBytes = 16 << 20

// patcher describes the changed files of one reply. The zero value is ready to use.
type patcher struct {
	// statOnly leaves all patches out.
	statOnly bool
	// patchBytes is the size of the patches so far.
	patchBytes int
}

// describe returns the change from one file to another, of which at most one is nil.
func (p *patcher) describe(before, after *file) (api.FileChange, error) {
	change := api.FileChange{Path: cmp.Or(after, before).Path, Before: before.describe(), After: after.describe()}
	if !utf8.ValidString(change.Path) {
		change.PathBytes = []byte(change.Path)
	}
	switch {
	case before == nil:
		change.Change = api.ChangeAdded
	case after == nil:
		change.Change = api.ChangeRemoved
	default:
		change.Change = api.ChangeChanged
	}
	if p.statOnly || (!before.isRegular() && !after.isRegular()) {
		return change, nil
	}
	var err error
	change.Patch, change.Omitted, err = p.patch(before, after)
	return change, err
}

// patch returns a unified diff of two files, or the reason why there is none.
func (p *patcher) patch(before, after *file) (string, api.Omission, error) {
	if p.patchBytes > maxPatchBytes {
		return "", api.OmittedLarge, nil
	}
	oldText, oldOmitted, err := before.text()
	if err != nil {
		return "", "", err
	}
	newText, newOmitted, err := after.text()
	if err != nil {
		return "", "", err
	}
	if omitted := cmp.Or(oldOmitted, newOmitted); omitted != "" {
		return "", omitted, nil
	}
	unified := diff.Diff(patchLabel("a", before), oldText, patchLabel("b", after), newText)
	// The first line only repeats the two labels.
	_, patch, _ := strings.Cut(string(unified), "\n")
	p.patchBytes += len(patch)
	return patch, "", nil
}

// patchLabel returns a file's name for a patch's header, as git writes it. side is "a" or "b".
func patchLabel(side string, f *file) string {
	switch {
	case !f.isRegular():
		return "/dev/null"
	case needsQuotes(f.Path):
		return quoteOctal(side + f.Path)
	case strings.Contains(f.Path, " "):
		return side + f.Path + "\t"
	}
	return side + f.Path
}

// needsQuotes reports whether a path could be misread in a patch, or could forge lines of it.
func needsQuotes(path string) bool {
	isSpecial := func(r rune) bool { return !unicode.IsPrint(r) || r == '"' || r == '\\' }
	return !utf8.ValidString(path) || strings.ContainsFunc(path, isSpecial) || strings.HasSuffix(path, " ")
}

// quoteOctal puts text in quotes, with an octal escape for each byte that is not plain ASCII.
func quoteOctal(text string) string {
	var escaped []byte
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			escaped = fmt.Appendf(escaped, `\%03o`, b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return `"` + string(escaped) + `"`
}
