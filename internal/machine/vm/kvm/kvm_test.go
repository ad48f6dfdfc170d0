package kvm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func fakeHost(t *testing.T, flags, device string) Host {
	h := Host{Proc: t.TempDir(), Dev: t.TempDir()}
	cpuinfo := "processor\t: 0\nvendor_id\t: Maker\ncpu family\t: 6\nmodel\t\t: 7\nflags\t\t: sse " + flags + "\n"
	err := os.WriteFile(filepath.Join(h.Proc, "cpuinfo"), []byte(cpuinfo), 0o600)
	kvm := filepath.Join(h.Dev, "kvm")
	switch device {
	case "file":
		err = errors.Join(err, os.WriteFile(kvm, nil, 0o600))
	case "folder":
		err = errors.Join(err, os.Mkdir(kvm, 0o700))
	}
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestWhyKVMCannotBeUsed(t *testing.T) {
	for _, c := range []struct {
		flags, device string
		guest         error
		cause, fix    string
	}{
		{"avx", "file", nil, "neither VT-x nor AMD-V", "firmware"},
		{"svm", "", nil, "does not exist", "modprobe"},
		{"svm", "folder", nil, "does not open", "usermod"},
		{"vmx", "file", errors.New("KVM internal error"), "KVM internal error", "dmesg"},
	} {
		_, lack := fakeHost(t, c.flags, c.device).Probe(func() error { return c.guest })
		if lack == nil || !strings.Contains(lack.Message, c.cause) || !strings.Contains(lack.Hint, c.fix) {
			t.Errorf("%s: got %#v", c.cause, lack)
		}
	}
}

func TestTheCPUsNameFollowsOnlyWhatGuestsUse(t *testing.T) {
	name := func(flags string) string {
		cpu, lack := fakeHost(t, "vmx "+flags, "file").Probe(func() error { return nil })
		if lack != nil {
			t.Fatal(lack)
		}
		return cpu
	}
	// Commits store this name, so it may never change for one CPU.
	if plain := name(""); plain != "Maker-6-7-fe3811fe" || name("ibpb_exit_to_user") != plain || name("avx2") == plain {
		t.Errorf("got %s, %s with a kernel's own flag, and %s with AVX2", plain, name("ibpb_exit_to_user"), name("avx2"))
	}
}
