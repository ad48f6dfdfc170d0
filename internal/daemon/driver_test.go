package daemon

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/qemu"
)

type fakeDriver struct {
	vm.Driver
	fingerprint api.Fingerprint
}

func (f *fakeDriver) Info() vm.Info { return vm.Info{Fingerprint: f.fingerprint} }

func TestTheChoiceOfDriver(t *testing.T) {
	works := func(vmm, version, accelerator string) candidate {
		return candidate{driver: &fakeDriver{fingerprint: api.Fingerprint{VMM: vmm, Version: version, Accelerator: accelerator}}}
	}
	var (
		newer, older  = works("firecracker", "new", "kvm"), works("firecracker", "old", "kvm")
		kvm, emulated = works("qemu", "kvm", "kvm"), works("qemu", "tcg", "tcg")
		absent        = candidate{err: api.Errorf(api.CodeMissingTool, "it is absent")}
		noKVM         = candidate{err: api.Errorf(api.CodeHostUnsupported, "there is no KVM")}
	)
	for _, c := range []struct {
		driver, accelerator string
		firecrackers        []candidate
		qemu                candidate
		// want lists the drivers' versions in order. If it is empty, reason is part of the error.
		want, reason string
	}{
		{"auto", "", []candidate{newer, older}, kvm, "new old kvm", "KVM works"},
		{"auto", "", []candidate{absent, older}, absent, "old", "KVM works"},
		{"auto", "", []candidate{absent}, kvm, "kvm", "KVM works, but it is absent"},
		{"auto", "", []candidate{noKVM}, emulated, "tcg", "needs KVM"},
		{"auto", "tcg", []candidate{newer}, emulated, "tcg new", "RAMET_ACCEL"},
		{"qemu", "", []candidate{newer}, kvm, "kvm new", "asked for"},
		{"auto", "", []candidate{noKVM}, absent, "", "there is no KVM"},
		{"firecracker", "", []candidate{noKVM}, emulated, "", "asked for, but there is no KVM"},
		{"firecracker", "tcg", []candidate{newer}, emulated, "", "cannot emulate"},
	} {
		d, err := Config{Driver: c.driver, QEMU: qemu.Config{Accelerator: c.accelerator}}.chooseDrivers(c.firecrackers, c.qemu)
		var versions []string
		for _, driver := range d.All {
			versions = append(versions, driver.Info().Fingerprint.Version)
		}
		if err != nil {
			d.Reason = err.Error()
		}
		if got := strings.Join(versions, " "); got != c.want || !strings.Contains(d.Reason, c.reason) {
			t.Errorf("want %q because of %q, got %q because %q", c.want, c.reason, got, d.Reason)
		}
	}
}

func TestDoctorFetchesOnlyWhenAskedToFix(t *testing.T) {
	t.Setenv("PATH", "")
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	cfg := Config{Home: t.TempDir(), Cache: t.TempDir(), FirecrackerReleases: mirror.URL}
	if first := Doctor(t.Context(), cfg, false)[0]; first.Name != "driver" {
		t.Errorf("without fixing: %+v", first)
	}
	if first := Doctor(t.Context(), cfg, true)[0]; first.Status != api.CheckFail || !strings.Contains(first.Detail, mirror.URL) {
		t.Errorf("fixing from an empty mirror: %+v", first)
	}
}

func TestAFirecrackerThatTheUserNamedMustExist(t *testing.T) {
	_, err := Config{Driver: AutoDriver, Firecrackers: []string{"/absent/firecracker"}}.Drivers(t.Context())
	wantRefusal(t, err, api.CodeMissingTool, "RAMET_FIRECRACKER: /absent/firecracker")
}
