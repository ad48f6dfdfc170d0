// The tests here are about the module as a whole.
package ramet_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

// sourceFile is one parsed Go file of the module.
type sourceFile struct {
	path   string
	text   string
	syntax *ast.File
	lines  *token.FileSet
}

func (f sourceFile) isTest() bool { return strings.HasSuffix(f.path, "_test.go") }

// pkg returns the file's package, as its folder in the module.
func (f sourceFile) pkg() string { return path.Dir(f.path) }

// sourceFiles reads every Go file. It does that itself, and not through `go list`, so that Go's test
// cache sees the files change.
func sourceFiles(t *testing.T) (files []sourceFile) {
	t.Helper()
	lines := token.NewFileSet()
	err := fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (entry.Name()[0] == '.' || entry.Name() == "testdata" || entry.Name() == "node_modules" || name == "build"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go"):
			return nil
		}
		text, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		syntax, err := parser.ParseFile(lines, name, text, parser.SkipObjectResolution)
		files = append(files, sourceFile{path: name, text: string(text), syntax: syntax, lines: lines})
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("read %d files: %v", len(files), err)
	}
	return files
}
