package ramet_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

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
