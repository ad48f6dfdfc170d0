// The tests here are about the module as a whole.
package ramet_test

import (
	"debug/elf"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/ramet-vm/ramet/"

// order lists the packages, of which each may import only those before it. An
// entry also covers the folders inside it that have none.
var order = strings.Fields(`
	api
	sdk
	internal/quantity internal/relay internal/testenv
	internal/storage internal/guest internal/machine
	internal/fleet/lease internal/fleet/peer
	internal/engine internal/fleet
	web
	internal/frontend
	internal/daemon internal/bench internal/cli
	cmd
	internal/engine/enginetest
	e2e examples
`)

// barred gives what a package may not import, early in the order though it is.
var barred = map[string]string{
	"internal/engine/branch":    "context crypto io log math/rand net os sync syscall internal/storage/vfs", // it is a pure function
	"internal/storage/store":    "internal/guest/guestproto internal/engine/branch",                         // it knows no VM
	"internal/machine/vm":       "internal/storage/store internal/storage/output internal/storage/catalog",  // it knows no commit
	"internal/frontend/httpapi": belowEngine,
	"internal/frontend/sshd":    belowEngine,
	"internal/frontend/mcp":     belowEngine,
	"internal/frontend/e2b":     belowEngine,
	"internal/cli":              belowEngine + " internal/engine", // it goes through the SDK
}

const belowEngine = "internal/storage/store internal/storage/output internal/storage/catalog internal/machine/vm internal/machine/pagefs internal/machine/guestlink"

func within(pkg, dir string) bool { return strings.HasPrefix(pkg+"/", dir+"/") }

// place returns a package's index in order, or -1.
func place(pkg string) int {
	if i := slices.Index(order, pkg); i >= 0 || pkg == "." {
		return i
	}
	return place(path.Dir(pkg))
}

// The files are read here, not by `go list`, so that the test cache sees them change.
func TestImports(t *testing.T) {
	checked := 0
	err := fs.WalkDir(os.DirFS("."), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || file == ".":
			return err
		case entry.IsDir() && (entry.Name()[0] == '.' || entry.Name() == "testdata" || entry.Name() == "node_modules" || file == "build"):
			return fs.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		if place(path.Dir(file)) < 0 {
			t.Errorf("%s: add its package to order", file)
			return nil
		}
		for _, spec := range parsed.Imports {
			checkImport(t, file, strings.Trim(spec.Path.Value, `"`))
			checked++
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

func checkImport(t *testing.T, file, imported string) {
	pkg := path.Dir(file)
	imported, ours := strings.CutPrefix(imported, module)
	if ours && place(imported) > place(pkg) {
		t.Errorf("%s imports %s, which comes later in the order", file, imported)
	}
	for dir, list := range barred {
		if within(pkg, dir) && slices.ContainsFunc(strings.Fields(list), func(bar string) bool { return within(imported, bar) }) {
			t.Errorf("%s imports %s, which %s must not", file, imported, dir)
		}
	}
}

// The initramfs has no C library, and `go install` links to one as soon as the
// agent imports net or os/user.
func TestGuestIsStaticWithCgoOn(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "ramet-guest")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", binary, "./cmd/ramet-guest")
	build.Env = append(os.Environ(), "CGO_ENABLED=1", "GOFLAGS=")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	program, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		libraries, _ := program.ImportedLibraries()
		t.Errorf("ramet-guest needs %v. `go list -deps ./cmd/ramet-guest` shows what brought in runtime/cgo.", libraries)
	}
}
