package ramet_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEveryGuaranteeNamesTestsThatExist(t *testing.T) {
	var tests strings.Builder
	for _, root := range []string{"e2e", "internal"} {
		if err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(path, "_test.go") {
				var text []byte
				text, err = os.ReadFile(path)
				tests.Write(text)
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
	page, err := os.ReadFile("docs/reference/guarantees.md")
	names := regexp.MustCompile(`\b(Test|Fuzz)[A-Z]\w+`).FindAllString(string(page), -1)
	if len(names) == 0 {
		t.Fatalf("no test is named: %v", err)
	}
	for _, name := range names {
		if !strings.Contains(tests.String(), "\nfunc "+name+"(") {
			t.Errorf("there is no %s", name)
		}
	}
}
