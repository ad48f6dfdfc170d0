package qemu

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestKVMIsUsedOnlyWhereAGuestRuns(t *testing.T) {
	const runs, fails = "exit 43", "echo 'KVM internal error' >&2; exit 1"
	for name, c := range map[string]struct {
		flags, device, qemu string
		cause, fix          string // both empty where KVM is used
	}{
		"works":                {"vmx", "file", runs, "", ""},
		"opens on a plain CPU": {"avx", "file", runs, "neither VT-x nor AMD-V", "firmware"},
		"no device":            {"svm", "", runs, "does not exist", "modprobe"},
		"does not open":        {"svm", "folder", runs, "does not open", "usermod"},
		"runs no guest":        {"svm", "file", fails, "KVM internal error", "dmesg"},
	} {
		t.Run(name, func(t *testing.T) {
			h := host{proc: t.TempDir(), dev: t.TempDir()}
			write(t, filepath.Join(h.proc, "cpuinfo"), "processor\t: 0\nvendor_id\t: Maker\ncpu family\t: 6\nmodel\t\t: 7\nflags\t\t: sse "+c.flags+"\n")
			switch kvm := filepath.Join(h.dev, "kvm"); c.device {
			case "file":
				write(t, kvm, "")
			case "folder":
				if err := os.Mkdir(kvm, 0o700); err != nil {
					t.Fatal(err)
				}
			}
			d := &Driver{binary: write(t, filepath.Join(t.TempDir(), "qemu"), "#!/bin/sh\n"+c.qemu)}
			if err := d.chooseAccelerator(t.Context(), "auto", h); err != nil {
				t.Fatal(err)
			}
			check := d.info.Checks[0]
			if d.emulated() != (c.cause != "") || !strings.Contains(check.Detail, c.cause) || !strings.Contains(check.Hint, c.fix) {
				t.Errorf("got %+v", d.info)
			}
			if err := d.chooseAccelerator(t.Context(), " KVM\r", h); (api.CodeOf(err) == api.CodeHostUnsupported) != (c.cause != "") {
				t.Errorf("asking for KVM: %v", err)
			}
		})
	}
}

func TestAProgramThatIsNoUsableQEMUIsRefused(t *testing.T) {
	for cause, binary := range map[string]string{
		"was not found":   filepath.Join(t.TempDir(), "absent"),
		"too old":         write(t, filepath.Join(t.TempDir(), "old"), "#!/bin/sh\necho QEMU emulator version 6.2.0"),
		"does not report": write(t, filepath.Join(t.TempDir(), "other"), "#!/bin/sh\necho hello"),
	} {
		if _, err := New(t.Context(), Config{Binary: binary}); api.CodeOf(err) != api.CodeMissingTool || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}
