package qemu

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/vm/jail"
	"github.com/ramet-vm/ramet/internal/vm/kvm"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWithoutKVMItEmulatesUnlessKVMIsAskedFor(t *testing.T) {
	d, noCPU := &Driver{}, kvm.Host{Proc: t.TempDir()}
	if err := d.chooseAccelerator(t.Context(), "auto", noCPU); err != nil || !d.emulated() || !strings.Contains(d.info.Checks[0].Detail, "not a security boundary") {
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
		"too old":                write(t, filepath.Join(t.TempDir(), "old"), "#!/bin/sh\necho QEMU emulator version 6.2.0"),
		"does not run in a jail": write(t, filepath.Join(t.TempDir(), "script"), "#!/bin/sh\necho QEMU emulator version 9.0.0"),
		"does not report":        write(t, filepath.Join(t.TempDir(), "other"), "#!/bin/sh\necho hello"),
	} {
		if _, err := New(t.Context(), Config{Binary: binary}, j); api.CodeOf(err) != api.CodeMissingTool || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}
