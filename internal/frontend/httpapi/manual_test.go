package httpapi

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

const manual = "../../../docs/api.md"

// findAll returns each match of a pattern in a file, as its groups with a space between.
func findAll(t *testing.T, path, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
		found = append(found, strings.Join(match[1:], " "))
	}
	return found
}

func wantSameItems[T ~string](t *testing.T, where string, got, want []T) {
	t.Helper()
	for _, item := range want {
		if !slices.Contains(got, item) {
			t.Errorf("%s lacks %s", where, item)
		}
	}
	for _, item := range got {
		if !slices.Contains(want, item) {
			t.Errorf("%s has %s, which does not exist", where, item)
		}
	}
}

func TestEveryCodeHasAStatus(t *testing.T) {
	var declared []api.Code
	for _, code := range findAll(t, "../../../api/errors.go", `\bCode\w+\s+(?:Code\s+)?= "(.+)"`) {
		declared = append(declared, api.Code(code))
	}
	wantSameItems(t, "statuses", slices.Collect(maps.Keys(statuses)), declared)
}

func TestManualListsEveryCode(t *testing.T) {
	var want []string
	for code, status := range statuses {
		want = append(want, fmt.Sprint(code, " ", status))
	}
	wantSameItems(t, manual, findAll(t, manual, "(?m)^\\| `(\\w+)` \\| (\\d{3}) \\|"), want)
}

func TestManualListsEveryRoute(t *testing.T) {
	var want []string
	for _, op := range operations(describe()) {
		want = append(want, op.Method+" "+strings.TrimPrefix(op.Path, "/v1"))
	}
	wantSameItems(t, manual, findAll(t, manual, "(?m)^\\| `([A-Z]+ /\\S*)` \\|"), want)
}
