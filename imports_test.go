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
	internal/vfs internal/seal internal/quantity internal/relay internal/guestproto internal/archive
	internal/branch
	internal/store internal/bucket internal/peer internal/fleettest
	internal/output internal/catalog internal/bundle internal/ext4 internal/freeze
	internal/vm internal/vm/kvm internal/vm/vfio internal/vm/jail internal/vm/qemu internal/vm/firecracker
	internal/pagefs internal/network internal/image internal/x11 internal/desktop
	internal/guest internal/guestlink
	internal/machine internal/webhook internal/lease
	internal/engine
	internal/history internal/jobs
	web
	internal/sshd internal/server internal/mcp internal/e2b
	internal/daemon internal/bench internal/cli
	cmd
	internal/engine/enginetest
	e2e examples
`)

// barred gives what a package may not import, early in the order though it is.
var barred = map[string]string{
	"internal/branch": "context crypto io log math/rand net os sync syscall internal/vfs", // it is a pure function
	"internal/store":  "internal/guestproto internal/branch",                              // it knows no VM
	"internal/vm":     "internal/store internal/output internal/catalog",                  // it knows no commit
	"internal/server": belowEngine,
	"internal/sshd":   belowEngine,
	"internal/mcp":    belowEngine,
	"internal/e2b":    belowEngine,
	"internal/cli":    belowEngine + " internal/engine", // it goes through the SDK
}

const belowEngine = "internal/store internal/output internal/catalog internal/vm internal/pagefs internal/guestlink internal/machine"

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
