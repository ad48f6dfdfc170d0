package qemu

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
	"github.com/ramet-vm/ramet/internal/machine/vm/kvm"
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWithoutKVMItEmulatesUnlessKVMIsAskedFor(t *testing.T) {
	d, noCPU := &Driver{}, kvm.Host{Proc: t.TempDir()}
	err := d.chooseAccelerator(t.Context(), "auto", noCPU)
	if err != nil || !d.emulated() || !strings.Contains(d.info.Checks[0].Detail, "not a security boundary") {
		t.Errorf("got %+v, %v", d.info, err)
	}
	for want, code := range map[string]api.Code{" KVM\r": api.CodeHostUnsupported, "xen": api.CodeInvalidRequest} {
		if err := d.chooseAccelerator(t.Context(), want, noCPU); api.CodeOf(err) != code {
			t.Errorf("asking for %q: %v", want, err)
		}
	}
}

func TestAProgramThatIsNoUsableQEMUIsRefused(t *testing.T) {
	j, err := jail.New(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for cause, binary := range map[string]string{
		"was not found":          filepath.Join(t.TempDir(), "absent"),
		"too old":                writeFile(t, filepath.Join(t.TempDir(), "old"), "#!/bin/sh\necho QEMU emulator version 6.2.0"),
		"does not run in a jail": writeFile(t, filepath.Join(t.TempDir(), "script"), "#!/bin/sh\necho QEMU emulator version 9.0.0"),
		"does not report":        writeFile(t, filepath.Join(t.TempDir(), "other"), "#!/bin/sh\necho hello"),
	} {
		_, err := New(t.Context(), Config{Binary: binary}, j)
		if api.CodeOf(err) != api.CodeMissingTool || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

// QEMU opens whatever its monitor names, if it can.
func TestQEMUIsRefusedAnotherMachinesMemoryAndTheKey(t *testing.T) {
	j, err := jail.New(t.Context())
	must(t, err)
	d, err := New(t.Context(), Config{}, j)
	must(t, err)
	dir, err := os.MkdirTemp("", "ramet-qemu-")
	must(t, err)
	defer func() { must(t, os.RemoveAll(dir)) }()
	const size = 64 << 20
	// Their modes keep nobody out, so only the jail can.
	for _, name := range []string{"memory-a", "disk-a", "memory-b", "master.key"} {
		path := writeFile(t, filepath.Join(dir, name), "")
		must(t, errors.Join(os.Truncate(path, size), os.Chmod(path, 0o666), os.Chmod(dir, 0o777)))
	}
	files, err := os.Open(dir)
	must(t, err)
	defer files.Close()
	m := &machine{}
	defer m.Kill()
	spec := vm.Spec{
		Shape: api.Shape{MaxVCPU: 1, MemoryBytes: size},
		Files: vm.Files{Dir: files, Memory: "memory-a", Disk: "disk-a"},
	}
	err = m.launch(t.Context(), d, j, spec, backing{memory: privateFile(0, jail.Memory, size), disk: jail.Disk})
	must(t, err)
	open := func(path string) error {
		return m.call(t.Context(), "blockdev-add", object{"driver": "file", "node-name": "n", "read-only": true, "filename": path})
	}
	for _, path := range []string{dir + "/memory-b", dir + "/master.key", fmt.Sprintf("/proc/%d/fd/%d/memory-b", os.Getpid(), files.Fd())} {
		if err := open(path); err == nil || !strings.Contains(err.Error(), "Could not open") {
			t.Errorf("%s: %v", path, err)
		}
	}
	must(t, open(jail.Memory))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
